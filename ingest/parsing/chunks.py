"""PBS's requests for resources, which job scripts and logs write in the same way."""


def pbs_chunks(text: str) -> list[tuple[int, dict[str, str]]]:
    """PBS's `2:ncpus=8:mem=4gb+1:ncpus=1`, or Torque's `2:ppn=8`: how many of each, and what each holds."""
    chunks = []
    for chunk in text.split("+"):
        parts = chunk.split(":")
        count = int(parts[0]) if parts[0].isdigit() else 1
        chunks.append((count, dict(part.split("=", 1) for part in parts if "=" in part)))
    return chunks
