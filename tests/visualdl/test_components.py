"""The calls of VisualDL 1."""

import io
import random
import wave
from collections import Counter

import numpy as np
from visualdl.logs import images, read, scalars

from headrace.visualdl import LogWriter


def test_a_component_keeps_the_mode_it_was_made_in(tmp_path):
    writer = LogWriter(str(tmp_path), 30)
    with writer.mode("train") as logger:
        train, weights, notes = logger.scalar("loss"), logger.histogram("w", num_buckets=4), logger.text("note")
    test, plain = writer.as_mode("test").scalar("loss", "double"), writer.scalar("loss")
    for value, component in enumerate([train, test, plain]):
        component.add_record(1, np.float32([value]))
    weights.add_record(1, range(8))
    notes.add_record(1, "a")
    assert [scalars(tmp_path / run, "loss") for run in ("train", "test", ".")] == [[(1, 0)], [(1, 1)], [(1, 2)]]
    assert read(tmp_path / "train").Histograms("w")[0].histogram_value.bucket == [2] * 4
    assert read(tmp_path / "train").Tags()["tensors"] == ["note"]


def test_images_are_stretched_and_kept_in_every_other_round(tmp_path):
    sampler = LogWriter(dir=tmp_path, sync_cycle=1).image("i", num_samples=2, step_cycle=2)
    for _ in range(4):
        sampler.start_sampling()
        sampler.add_sample([1, 3], [0, 1, 5])
        sampler.add_sample([1, 3, 1], [-2, 0, np.nan])
        sampler.finish_sampling()
    sampler.start_sampling()
    sampler.set_sample(sampler.is_sample_taken(), (1, 1, 3), np.zeros(3))  # and never finished
    first, second = images(tmp_path, "i/0"), images(tmp_path, "i/1")
    assert (list(first), first[2].tolist(), second[2].tolist()) == ([0, 2, 4], [[0, 51, 255]], [[1, 128, 0]])


def test_sampling_is_fair_and_leaves_the_scripts_random_numbers_alone(tmp_path):
    sampler, state, kept = LogWriter(tmp_path).image("i", 2), random.getstate(), Counter()
    for _ in range(1000):
        sampler.start_sampling()
        places = {sampler.is_sample_taken(): offer for offer in range(5)}
        kept.update([places[0], places[1]])
        sampler.finish_sampling()
    assert all(340 < kept[offer] < 460 for offer in range(5))
    assert random.getstate() == state


def test_audio_is_the_bytes_of_its_frames(tmp_path):
    LogWriter(tmp_path).audio("a", 1).add_sample([8000, 2, 2], list(range(8)))
    with wave.open(io.BytesIO(read(tmp_path).Audio("a/0")[0].encoded_audio_string)) as sound:
        assert (sound.getparams()[:4], sound.readframes(2)) == ((2, 2, 8000, 2), bytes(range(8)))


def test_words_are_matched_to_their_rows(tmp_path):
    LogWriter(tmp_path).embedding().add_embeddings_with_word_dict([[1], [2], [3]], {"c": 2, b"a": 0})
    assert (tmp_path / "projector/embedding.tsv").read_text() == "a\nc\n"
    assert np.fromfile(tmp_path / "projector/embedding.bytes", "<f4").tolist() == [1, 3]
