"""The standard sets, penalties and noise laws."""

from equilib import hookimpl
from equilib_standard.data import Data
from equilib_standard.discrete import Discrete
from equilib_standard.noise import Beta, Exponential, Gamma, Lognormal, Normal, StudentT, Uniform
from equilib_standard.penalties import L1, L2
from equilib_standard.polytope import Polytope
from equilib_standard.sets import Ball, Box, L1Ball, SecondOrderCone, Simplex, Sphere

__all__ = [
    "L1",
    "L2",
    "Ball",
    "Beta",
    "Box",
    "Data",
    "Discrete",
    "Exponential",
    "Gamma",
    "L1Ball",
    "Lognormal",
    "Normal",
    "Polytope",
    "SecondOrderCone",
    "Simplex",
    "Sphere",
    "StudentT",
    "Uniform",
]


@hookimpl
def equilib_sets() -> dict[str, type]:
    return {
        "box": Box,
        "simplex": Simplex,
        "ball": Ball,
        "sphere": Sphere,
        "l1_ball": L1Ball,
        "second_order_cone": SecondOrderCone,
        "polytope": Polytope,
    }


@hookimpl
def equilib_penalties() -> dict[str, type]:
    return {"l1": L1, "l2": L2}


@hookimpl
def equilib_noise() -> dict[str, type]:
    return {
        "normal": Normal,
        "lognormal": Lognormal,
        "uniform": Uniform,
        "exponential": Exponential,
        "gamma": Gamma,
        "beta": Beta,
        "student_t": StudentT,
        "discrete": Discrete,
        "data": Data,
    }
