"""Job scripts as PRIONN sees them: images of 64 x 64 characters, each character a pixel."""

import re
from collections.abc import Iterable

import numpy as np
import numpy.typing as npt

SIDE = 64
CHARACTERS = 128
EMBEDDINGS = ("binary", "simple", "one-hot", "word2vec")
WORD2VEC_CHANNELS = 4

SPACE, TAB, NOT_ASCII = 32, 9, 127

Images = npt.NDArray[np.uint8]
Pixels = npt.NDArray[np.float32]

_LINE_END = re.compile(r"\r\n|\r|\n")


def script_images(scripts: Iterable[str]) -> Images:
    """Character codes, padded with spaces and cropped. A missing script is a blank image.

    A tab is one pixel, line ends of any system are alike, and all characters beyond ASCII share one code.
    """
    pages = []
    for script in scripts:
        lines = _LINE_END.split(script.removeprefix("\ufeff"), maxsplit=SIDE)[:SIDE]
        pages.append("".join(line[:SIDE].ljust(SIDE) for line in lines).ljust(SIDE * SIDE))
    codes = np.frombuffer("".join(pages).encode("utf-32-le", "surrogatepass"), dtype="<u4")
    return np.asarray(np.minimum(codes, NOT_ASCII), dtype=np.uint8).reshape(-1, SIDE, SIDE)


def character_pixels(embedding: str, images: Images, seed: int) -> Pixels:
    """The pixel for each character code, a row each. Only word2vec learns from `images`."""
    codes = np.arange(CHARACTERS)
    tables = {
        "binary": lambda: ~np.isin(codes, (SPACE, TAB))[:, None],
        "simple": lambda: codes[:, None] / (CHARACTERS - 1),
        "one-hot": lambda: np.eye(CHARACTERS),
        "word2vec": lambda: _word2vec(images, seed),
    }
    return np.asarray(tables[embedding](), dtype=np.float32)  # type: ignore[no-untyped-call]


def _word2vec(images: Images, seed: int) -> Pixels:
    """Lines are sentences and characters words. A character not yet seen keeps a random pixel of its own."""
    from gensim.models import Word2Vec

    pixels = np.random.default_rng(seed).normal(size=(CHARACTERS, WORD2VEC_CHANNELS))
    lines = sorted({row.tobytes().decode("ascii").rstrip(" ") for row in images.reshape(-1, SIDE)} - {""})
    if lines:
        sentences = [list(line) for line in lines]
        model = Word2Vec(
            sentences, vector_size=WORD2VEC_CHANNELS, min_count=1, sample=0, workers=1, seed=seed
        )
        vectors = model.wv.vectors - model.wv.vectors.mean(axis=0)
        pixels[[ord(character) for character in model.wv.index_to_key]] = vectors / (
            vectors.std(axis=0) + 1e-6
        )
    # Most of an image is padding, which should excite nothing.
    return np.asarray(pixels - pixels[SPACE], dtype=np.float32)
