"""What can go wrong with a model or its data."""


class ModelError(ValueError):
    """The model cannot be read or fitted. The message names the variable and the way out."""


class DataError(ValueError):
    """The data cannot be used. The message names the variable, column or row, and the way out."""


class DataWarning(UserWarning):
    """Some of the data were left out."""


class EstimateWarning(UserWarning):
    """The estimate just returned should not be used as it is."""


class WeightsMismatch(DataError):
    """There is not one weight for each unit."""


class NoEstimate(ModelError):
    """Every start of EM failed."""
