"""Running a model in parts: another engine takes the stretches of operators that it supports, and ours the rest."""

from headrace.inference.partition.protocol import OURS, Engine, Operation, Part, Runnable
from headrace.inference.partition.running import Split, whole
