"""Casts a game as a variational inclusion, `0 in E[A(w, z)] + df(w)`."""

from equilib.model.build import build_model
from equilib.model.describe import Description, Entry, describe
from equilib.model.inclusion import Block, Model

__all__ = ["Block", "Description", "Entry", "Model", "build_model", "describe"]
