"""The families with a fast path, a file each, keyed by the name of PyMC's Op."""

from ppl_em.likelihood.families.base import Family
from ppl_em.likelihood.families.bernoulli import Bernoulli
from ppl_em.likelihood.families.binomial import Binomial
from ppl_em.likelihood.families.categorical import Categorical
from ppl_em.likelihood.families.exponential import Exponential
from ppl_em.likelihood.families.gamma import Gamma
from ppl_em.likelihood.families.lognormal import LogNormal
from ppl_em.likelihood.families.multinomial import Multinomial
from ppl_em.likelihood.families.multivariate_normal import MultivariateNormal
from ppl_em.likelihood.families.negative_binomial import NegativeBinomial
from ppl_em.likelihood.families.normal import Normal
from ppl_em.likelihood.families.poisson import Poisson
from ppl_em.likelihood.families.student_t import StudentT

FAMILIES: dict[str, Family] = {
    family.distribution: family
    for family in (
        Bernoulli(),
        Binomial(),
        Categorical(),
        Exponential(),
        Gamma(),
        LogNormal(),
        Multinomial(),
        MultivariateNormal(),
        NegativeBinomial(),
        Normal(),
        Poisson(),
        StudentT(),
    )
}
