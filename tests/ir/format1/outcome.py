"""All that a run of a finished graph shows. Release 0.1.0 runs this file too."""

import contextlib
import copy
import io

from anfir.ops.effects import PUBLISHED


def outcome(evaluate, inputs):
    inputs, published, printed = copy.deepcopy(inputs), [], io.StringIO()
    token = PUBLISHED.set(published)
    try:
        with contextlib.redirect_stdout(printed):
            ending = {"results": list(evaluate(*inputs))}
    except ValueError as error:
        ending = {"raised": error.args}
    finally:
        PUBLISHED.reset(token)
    return {**ending, "inputs": inputs, "published": published, "printed": printed.getvalue()}
