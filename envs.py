"""Importing this module registers the shipped domains with Gymnasium, such as `doo/Taxi-v0`."""

from doo.interpreter.environments.registration import register_shipped_domains

register_shipped_domains()
