"""The values that options take."""

import argparse
import csv
import math

import numpy as np


def count(text: str) -> int:
    """A whole number, which may be written as 1e6."""
    if text.isdecimal():
        return int(text)
    if not (number := float(text)).is_integer() or number < 0:
        raise argparse.ArgumentTypeError(f"must be a whole number that is not negative, not {text}")
    return int(number)


def level(text: str) -> float:
    if not 0 < float(text) < 1:
        raise argparse.ArgumentTypeError(f"must be between 0 and 1, as in 0.95, not {text}")
    return float(text)


def words(text: str) -> list[str]:
    """A list with commas, in which an item that holds a comma is quoted."""
    return [word.strip() for word in next(csv.reader([text], skipinitialspace=True))]


def number_list(text: str) -> list[float]:
    return [float(word) for word in words(text)]


def delimiter(text: str) -> str:
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(character) != 1:
        raise argparse.ArgumentTypeError(f"must be one character, tab or space, not {text!r}")
    return character


def numbers(text: str) -> np.ndarray:
    """One number, a list with commas, a matrix with semicolons between its rows, or a .npy file."""
    try:
        if text.endswith(".npy"):
            return np.load(text)
        return np.squeeze([[float(cell) for cell in row.split(",")] for row in text.split(";")])
    except (ValueError, OSError, EOFError) as error:
        raise argparse.ArgumentTypeError(
            f"must be numbers such as 2 or 4,2 or '4,1.5;1.5,2', or a .npy file: {error}"
        ) from None


def as_matrix(scale: np.ndarray, dim: int | None, option: str) -> np.ndarray:
    """One number or a list stands for the diagonal."""
    dim = (len(scale) if scale.ndim else 1) if dim is None else dim
    if scale.shape not in ((), (dim,), (dim, dim)):
        raise ValueError(
            f"{option} must be one number, {dim} numbers or a {dim} x {dim} matrix, not "
            f"{math.prod(scale.shape)} numbers in the shape {scale.shape}"
        )
    return scale if scale.ndim == 2 else np.diag(np.broadcast_to(scale, dim))
