"""Fuzzes one target: `python -m tests.fuzz.worker TARGET FOLDER LIBFUZZER_FLAG...`. libFuzzer ends the process."""

import re
import sys
import traceback
from pathlib import Path
from random import Random

import atheris


def main():
    name, folder, *flags = sys.argv[1:]
    with atheris.instrument_imports(include=["trimtab"]):
        from tests.fuzz import mutations
        from tests.fuzz.targets import TARGETS

        target = TARGETS[name]
        target.check(target.seeds[0].encode())  # for what it imports on demand
    (corpus := Path(folder, "corpus")).mkdir()
    for number, seed in enumerate(target.seeds):
        (corpus / str(number)).write_bytes(seed.encode())

    def check(data):
        """A fault does not end the run. The shortest input for each kind of error and place is kept."""
        try:
            target.check(data)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            kind = re.sub(r"\W+", "-", f"{type(error).__name__} {Path(place.filename).stem} {place.lineno}")
            kept = Path(folder, f"fault-{kind}")
            if not kept.exists() or len(data) < kept.stat().st_size:
                kept.write_bytes(data)

    def mutate(data, max_size, seed):
        random = Random(seed)
        if target.takes_objects and random.random() < 0.9:
            return mutations.restructured(data, random)[:max_size]
        if random.random() < 0.01:
            return mutations.repeated(data, random)[:max_size]
        return atheris.Mutate(data, max_size)

    atheris.Setup([name, f"-artifact_prefix={folder}/fault-", *flags, str(corpus)], check, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
