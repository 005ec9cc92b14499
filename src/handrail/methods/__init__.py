"""Inference methods. Pass one of these settings objects, or its name, as `method`."""

from handrail.methods.base import Method
from handrail.methods.bbb import BBB
from handrail.methods.dropout import Dropout
from handrail.methods.ensemble import Ensemble
from handrail.methods.hmc import HMC
from handrail.methods.laplace import Laplace
from handrail.methods.map import MAP
from handrail.methods.mclmc import MCLMC
from handrail.methods.nuts import NUTS
from handrail.methods.sghmc import SGHMC
from handrail.methods.sgld import SGLD
from handrail.methods.svgd import SVGD

__all__ = [
    "BBB",
    "HMC",
    "MAP",
    "MCLMC",
    "NUTS",
    "SGHMC",
    "SGLD",
    "SVGD",
    "Dropout",
    "Ensemble",
    "Laplace",
    "Method",
]
