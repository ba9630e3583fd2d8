"""The command `audit`."""

from absl.flags import FlagValues

from trustjax.cli.inputs import read_anchors, read_data
from trustjax.cli.outputs import check_outputs, write
from trustjax.graph import auditing


def audit(flags: FlagValues) -> None:
    """Writes the accounts that nobody vouches for and that act together."""
    check_outputs(flags, [flags.output])
    data = read_data(flags)
    write(auditing.audit(data, read_anchors(flags, data)), flags, private=True)
