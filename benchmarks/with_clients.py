"""Times one client in one mode, and prints sentences a second. Runs on the original, and under `headrace run`."""

import argparse
import time

SENTENCES = [
    "水车一转，磨坊就开始工作了。",
    "李华上周从成都坐火车去了西安。",
    "请把窗户关上。",
    "这家工厂去年生产了三万台发电机，比前年多了两成。",
    "天气预报说明天早上有雾，高速公路可能会暂时关闭。",
    "图书馆在星期一不开门。",
    "研究人员在长江上游发现了一种以前没有记录过的鱼，并把结果写成了论文。",
    "你吃饭了吗？",
]


def load(client, mode):
    """A function of a sentence, or for LAC of a list of them too."""
    import paddle  # noqa: F401  (if jieba cannot import it, jieba runs pip)

    if client == "lac":
        from LAC import LAC

        return LAC(mode=mode).run
    import jieba.posseg

    jieba.enable_paddle()
    if not jieba.check_paddle_install["is_paddle_installed"]:
        raise SystemExit("jieba fell back to its dictionary")
    cut = jieba.cut if mode == "cut" else jieba.posseg.cut
    return lambda text: list(cut(text, use_paddle=True))


def sentences_a_second(analyse, batch, seconds):
    """The best rate over one pass through the sentences."""
    texts = SENTENCES * batch
    calls = texts if batch == 1 else [texts[start : start + batch] for start in range(0, len(texts), batch)]

    def one_pass():
        start = time.perf_counter()
        for each in calls:
            analyse(each)
        return time.perf_counter() - start

    one_pass()  # which compiles
    times, deadline = [one_pass()], time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        times.append(one_pass())
    return len(texts) / min(times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("client", choices=["jieba", "lac"])
    parser.add_argument("mode")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=2.0)
    parser.add_argument("--threads", type=int, help="set through the environment")
    args = parser.parse_args()
    print(sentences_a_second(load(args.client, args.mode), args.batch, args.seconds))
