"""A data set's rows as model inputs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from PIL import Image

from detox_core.data.pictures.images import Pictures, Rows
from detox_core.models.preprocessing import Preprocessing

if TYPE_CHECKING:
    import torch

__all__ = ["Inputs", "PictureInputs", "Rows"]


class Inputs(Protocol):
    @property
    def recipe(self) -> str:
        """Everything besides a row's digest that decides its tensor."""

    def digest(self, row: int) -> str: ...

    def frame(self, row: int) -> Image.Image:
        """What the model sees, for people to look at."""

    def tensor(self, rows: Rows) -> "torch.Tensor": ...


@dataclass(frozen=True)
class PictureInputs:
    pictures: Pictures
    preprocessing: Preprocessing

    @property
    def recipe(self) -> str:
        return repr(self.preprocessing)

    def digest(self, row: int) -> str:
        return self.pictures.digest(int(row))

    def frame(self, row: int) -> Image.Image:
        return self.preprocessing.frame(self.pictures.open(int(row)))

    def tensor(self, rows: Rows) -> "torch.Tensor":
        return self.preprocessing.tensor([self.frame(row) for row in rows])
