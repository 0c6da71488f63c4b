"""The sweep's results in Markdown."""

TARGET = 2  # times the peer's speed


def details(result):
    """Yield a line for each measurement of a job."""
    name = result["job"]
    for row in result.get("warm", ()):
        peer = f"{_ratio(row):6.1f}× {row['peer']}" if row["peer"] else "no peer can do it"
        yield f"{name:28} {row['input']:8} {row['shape']!s:13} {row['seconds'] * 1e3:9.2f} ms {peer}"
    if grown := result.get("growth"):
        for pixels, seconds, peak in zip(grown["pixels"], grown["seconds"], grown["bytes"], strict=True):
            yield f"{name:28} photo    {pixels:<13,} {seconds * 1e3:9.2f} ms {peak / pixels:6.0f} bytes a pixel"
    if "cold" in result:
        yield f"{name:28} very first, cold and peer's cold: {_cold(result)} s"


def summary(results):
    yield (
        f"| Job | Peer | Speed beside it | Under {TARGET}× | Very first / cold / peer's cold, s "
        "| Largest: pixels, time | Time, memory beside a tenth |"
    )
    yield "|---" * 7 + "|"
    for result in results:
        rows = sorted((row for row in result.get("warm", ()) if row["peer"]), key=_ratio)
        cells = [
            result["job"],
            ", ".join(sorted({row["peer"] for row in rows})),
            f"{_ratio(rows[0]):.1f} ({rows[0]['input']}) to {_ratio(rows[-1]):.1f}" if rows else "",
            _losses(rows),
            _cold(result) if "cold" in result else "",
            *(_growth(**result["growth"]) if "growth" in result else ("", "")),
        ]
        yield f"| {' | '.join(cells)} |"


def _ratio(row):
    return row["peer_seconds"] / row["seconds"]


def _losses(rows):
    losses = [f"{row['input']} {_ratio(row):.1f}" for row in rows if _ratio(row) < TARGET]
    return "all" if rows and len(losses) == len(rows) else ", ".join(losses)


def _cold(result):
    return "{first:.1f} / {seconds:.2f} / {peer_seconds:.2f}".format(**result["cold"])


def _growth(pixels, seconds, bytes):
    tenfold = 10 * pixels[0] / pixels[1]  # squares have only about ten times the pixels
    times, memory = (tenfold * large / small for small, large in (seconds, bytes))
    return f"{pixels[1] / 1e6:.2g} M, {seconds[1]:.2g} s", f"{times:.1f}, {memory:.1f}"
