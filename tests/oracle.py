"""Independent ways to compute a model's log likelihood, and other shared test helpers."""

import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from scipy.special import logsumexp

import ppl_em
from ppl_em.reader import interpreted
from ppl_em.reader.reading import read

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT.parent / "shared" / "reference"
needs_reference = pytest.mark.skipif(
    not REFERENCE.is_dir(), reason="the public reference data are not in ../shared/reference, and are not shipped"
)


def reference_table(name):
    return pd.read_csv(REFERENCE / f"{name}.csv")


def reference_case(name):
    return next(case for case in json.loads((REFERENCE / "cases.json").read_text()) if case["name"] == name)


def pymc_point(model, parameters):
    """Values for PyMC's transformed variables, by PyMC's own transforms."""
    point = {}
    for name, value in parameters.items():
        rv, value = model[name], pt.as_tensor(np.asarray(value, float))
        transform = model.rvs_to_transforms[rv]
        forward = value if transform is None else transform.forward(value, *rv.owner.inputs)
        point[model.rvs_to_values[rv]] = interpreted.function([], [forward])()[0]
    return point


def enumerated_loglik(model, parameters, **supports):
    """Sum PyMC's joint density of data and latents over every configuration of all the latents at once."""
    point, latents = pymc_point(model, parameters), [model[name] for name in supports]
    with interpreted.interpreting():
        density = model.logp(vars=[*model.observed_RVs, *latents], jacobian=False)
    joint = interpreted.function([*point, *(model.rvs_to_values[rv] for rv in latents)], [density])
    shapes = [tuple(interpreted.function([], [rv.shape])()[0]) for rv in latents]
    settings = [
        [np.reshape(setting, shape) for setting in itertools.product(support, repeat=int(np.prod(shape)))]
        for support, shape in zip(supports.values(), shapes, strict=True)
    ]
    return logsumexp([joint(*point.values(), *setting)[0] for setting in itertools.product(*settings)])


def marginal_loglik(model, parameters, weights=None):
    marginal = ppl_em.marginal_model(model, weights=weights)
    point = pymc_point(marginal, parameters)
    likelihood = [potential for potential in marginal.potentials if potential.name not in model.named_vars]
    with interpreted.interpreting():
        density = marginal.logp(vars=likelihood)
    return float(interpreted.function(list(point), [density])(*point.values())[0])


def flat(reading, parameters):
    values = np.empty(reading.space.size)
    for parameter in reading.space.parameters:
        values[parameter.index] = parameters[parameter.name]
    return values


def derived_loglik(model, parameters, weights=None):
    reading = read(model, weights)
    return reading.problem.expect(flat(reading, parameters)).loglik


def random_parameters(model, rng, spread=0.4):
    """Values near the prior's centre, moved at random in PyMC's unconstrained coordinates."""
    reading = read(model)
    position = np.nan_to_num(reading.unconstrained.forward(reading.centre), neginf=0).clip(-3, None)
    values = reading.unconstrained.backward(position + spread * rng.normal(size=len(position)))[:-1]
    return {parameter.name: values[parameter.index] for parameter in reading.space.parameters}


def numerical_gradient(function, x, step=1e-6):
    return np.array([(function(x + step * e) - function(x - step * e)) / (2 * step) for e in np.eye(len(x))])


def kinds(result):
    return {finding.kind for finding in result.findings}


def message(result, kind):
    return " ".join(finding.message for finding in result.findings if finding.kind == kind)
