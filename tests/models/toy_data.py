"""Small data sets, each with a rule that its model can learn in a second or two. Each function returns the path."""

import csv
import json
import random
import string

import numpy as np
from PIL import Image, ImageDraw, ImageFont

NOUNS, VERBS = ["cat", "dog", "bird", "fish", "horse", "mouse"], ["sees", "likes", "hears", "finds"]
FRENCH = dict(
    zip(NOUNS + VERBS, ["chat", "chien", "oiseau", "poisson", "cheval", "souris", "voit", "aime", "entend", "trouve"])
)
CHINESE = {
    "nr": ["张三", "李四", "王小明"],
    "v": ["喜欢", "看", "研究"],
    "n": ["音乐", "书", "研究生"],
    "ns": ["北京", "上海"],
}


def write_table(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",", lineterminator="\n").writerows(rows)
    return path


def noise(dice, width, height):
    return Image.fromarray(np.random.default_rng(dice.getrandbits(32)).integers(0, 90, (height, width, 3), "uint8"))


def stripes(folder, count=60, side=16):
    """Of any colour and phase, so that only their direction tells the class."""
    dice = random.Random(0)
    rows, columns = np.mgrid[:side, :side]
    for name, ramp in {"level": rows, "upright": columns, "checks": rows // 2 * 2 + columns}.items():
        (folder / name).mkdir(parents=True)
        for number in range(count):
            bars = ((ramp + dice.randrange(4)) // 2 % 2)[..., None] * [dice.randrange(60, 160) for _ in range(3)]
            Image.fromarray((noise(dice, side, side) + bars).astype("uint8")).save(folder / name / f"{number}.png")
    return folder


def scenes(count):
    """A red square, a green disc or both, in images that are not square."""
    dice = random.Random(0)
    for number in range(count):
        image, things = noise(dice, 48, 40), []
        for left in dice.sample([0, 24], dice.choice([0, 1, 1, 2, 2])):
            side, name = dice.randrange(14, 21), dice.choice(["square", "disc"])
            x, y = left + dice.randrange(24 - side), dice.randrange(40 - side)
            pen, box = ImageDraw.Draw(image), (x, y, x + side, y + side)
            pen.rectangle(box, "red") if name == "square" else pen.ellipse(box, "lime")
            things.append((name, box))
        yield f"{number}.png", image, things


def voc(folder, count=200):
    for part in ("Annotations", "JPEGImages"):
        (folder / part).mkdir(parents=True)
    for name, image, things in scenes(count):
        image.save(folder / "JPEGImages" / name)
        corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
        things = [(label, np.add(box, [1, 1, 0, 0])) for label, box in things]
        objects = "".join(
            f"<object><name>{x}</name><bndbox>{corners.format(*box)}</bndbox></object>" for x, box in things
        )
        text = f"<annotation><filename>{name}</filename>{objects}</annotation>"
        (folder / "Annotations" / name).with_suffix(".xml").write_text(text)
    return folder


def coco(folder, count=200):
    (folder / "images").mkdir(parents=True)
    numbers = {"square": 7, "disc": 3}
    whole = {"images": [], "annotations": [], "categories": [{"id": at, "name": name} for name, at in numbers.items()]}
    for number, (name, image, things) in enumerate(scenes(count)):
        image.save(folder / "images" / name)
        whole["images"].append({"id": number, "file_name": name})
        for label, (x, y, right, bottom) in things:
            box = [x, y, right - x, bottom - y]
            whole["annotations"].append({"image_id": number, "category_id": numbers[label], "bbox": box})
    (folder / "annotations.json").write_text(json.dumps(whole))
    return folder


def numbers(folder, count=300):
    dice, font, rows = random.Random(0), ImageFont.load_default(22), [("image", "text")]
    folder.mkdir(parents=True)
    for number in range(count):
        text = "".join(dice.choices("0147", k=dice.randint(1, 4)))
        image = Image.new("L", (14 * len(text) + 8, 32), 255)
        ImageDraw.Draw(image).text((dice.randrange(6), dice.randrange(6)), text, 0, font)
        image.save(folder / f"{number}.png")
        rows.append((f"{number}.png", text))
    return write_table(folder / "lines.tsv", rows)


def reviews(folder, count=400):
    dice, rows = random.Random(0), [("text", "label")]
    for _ in range(count):
        is_good, is_denied = dice.random() < 0.5, dice.random() < 0.5
        opinion = ["not"] * is_denied + ["good" if is_good else "bad"]
        words = [*dice.choices(NOUNS, k=dice.randrange(3)), *opinion, *dice.choices(VERBS, k=dice.randrange(3))]
        rows.append((" ".join(words), "pos" if is_good != is_denied else "neg"))
    folder.mkdir(parents=True)
    return write_table(folder / "reviews.csv", rows)


def tagged(folder, count=300):
    dice, lines = random.Random(0), []
    for _ in range(count):
        tags = ["nr", "v", *dice.choices(["n", "ns"], k=dice.randint(1, 3))]
        lines += [*(f"{dice.choice(CHINESE[tag])}\t{tag}" for tag in tags), ""]
    folder.mkdir(parents=True)
    (folder / "tagged.conll").write_text("\n".join(lines), "utf-8")
    return folder / "tagged.conll"


def sentences(folder, count=400):
    """The last word repeats the first, so with the end the least perplexity is (6 * 4) ** (1 / 4)."""
    dice = random.Random(0)
    lines = (f"{(noun := dice.choice(NOUNS))} {dice.choice(VERBS)} {noun}\n" for _ in range(count))
    folder.mkdir(parents=True)
    (folder / "sentences.txt").write_text("".join(lines))
    return folder / "sentences.txt"


def translations(folder, count=600):
    """Word for word, but backwards."""
    dice = random.Random(0)
    sources = [dice.sample(list(FRENCH), dice.randint(2, 5)) for _ in range(count)]
    rows = [(" ".join(words), " ".join(FRENCH[word] for word in reversed(words))) for words in sources]
    folder.mkdir(parents=True)
    return write_table(folder / "pairs.tsv", [("source", "target"), *rows])


def questions(folder, count=600):
    """A query and its document share no letter."""
    dice = random.Random(0)
    words = {"".join(dice.sample(string.ascii_lowercase, 5)): str(dice.randrange(10**5)) for _ in range(30)}
    rows = [(" ".join(query := dice.sample(list(words), 3)), " ".join(map(words.get, query))) for _ in range(count)]
    folder.mkdir(parents=True)
    return write_table(folder / "pairs.tsv", [("query", "document"), *rows])


def clicks(folder, count=2000):
    """Only a user and an item together say anything, so a linear model has an area of one half."""
    dice, rows = random.Random(0), [("user", "item", "tags", "price", "click")]
    for _ in range(count):
        user, item = dice.randrange(10), dice.randrange(10)
        rows.append((f"u{user}", f"i{item}", "|".join(dice.sample(NOUNS, 2)), dice.randrange(100), (user + item) % 2))
    folder.mkdir(parents=True)
    return write_table(folder / "clicks.csv", rows)
