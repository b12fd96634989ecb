"""The functions that `doo` exports."""
