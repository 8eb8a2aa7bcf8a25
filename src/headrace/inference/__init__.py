"""Trained models, whatever format they came from, and how they are run. It knows no front end."""

from headrace.inference.model import Model
from headrace.inference.trained import Port, Trained
