"""The job behind the `tools` command."""
