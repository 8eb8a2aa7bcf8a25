"""The models, by name."""

from typing import Any

from headrace.errors import user_line
from headrace.models.language.language_models import LSTMLanguageModel, NgramLanguageModel
from headrace.models.language.sentiment import Sentiment
from headrace.models.language.tagging import Tagger
from headrace.models.language.translation import Translator
from headrace.models.matching.deepfm import DeepFM
from headrace.models.matching.two_tower import TwoTower
from headrace.models.recipe import Recipe
from headrace.models.vision.classification import MobileNet, ResNet
from headrace.models.vision.detection import SSD, FaceDetector
from headrace.models.vision.image_search import ImageSearch
from headrace.models.vision.recognition import CRNN

_VISION: list[type[Recipe[Any]]] = [ResNet, MobileNet, ImageSearch, SSD, FaceDetector, CRNN]
_LANGUAGE: list[type[Recipe[Any]]] = [Sentiment, Tagger, NgramLanguageModel, LSTMLanguageModel, Translator]
_MATCHING: list[type[Recipe[Any]]] = [TwoTower, DeepFM]

MODELS = {recipe.name: recipe for recipe in _VISION + _LANGUAGE + _MATCHING}


def recipe_named(name: str) -> type[Recipe[Any]]:
    if name not in MODELS:
        raise user_line().error(f"there is no model {name!r}", f"choose one of {', '.join(MODELS)}")
    return MODELS[name]
