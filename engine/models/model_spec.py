"""The SAM 2.1 checkpoints that VidSeg can run. Standard library only."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ModelSpec:
    """A published checkpoint, and the architecture of its image encoder (Hiera)."""

    name: str
    revision: str
    size_bytes: int
    sha256: str
    stage_block_counts: tuple[int, ...]
    global_attention_blocks: tuple[int, ...]  # Indices of the blocks that attend to the whole image.

    @property
    def repository(self) -> str:
        return f"facebook/{self.name}"


SAM2_TINY = ModelSpec(
    "sam2.1-hiera-tiny",
    "de431c4043854a71d8101e17995dfe596bf101a5",
    155_908_064,
    "48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7",
    (1, 2, 7, 2),
    (5, 7, 9),
)
DEFAULT_MODEL = SAM2_TINY
