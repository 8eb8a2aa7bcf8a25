"""Metrics and evaluators at work, on either system."""

import numpy as np


def _metrics(fluid):
    random, metrics = np.random.RandomState(0), fluid.metrics
    both = metrics.CompositeMetric()
    both.add_metric(metrics.Precision())
    both.add_metric(metrics.Recall())
    auc, coarse, distance = metrics.Auc("auc"), metrics.Auc("auc", num_thresholds=10), metrics.EditDistance("edits")
    accuracy, plain_accuracy, mean = metrics.Accuracy(), metrics.Accuracy("named"), fluid.average.WeightedAverage()
    chunks, plain_chunks = metrics.ChunkEvaluator(), metrics.ChunkEvaluator()
    yield "empty", [both.eval(), auc.eval(), chunks.eval(), str(accuracy), plain_accuracy.get_config()]
    for size in (40, 7, 1):
        scores, labels = random.randint(0, 21, (size, 1)).astype("float32") / 20, random.randint(0, 2, (size, 1))
        both.update(scores, labels)
        auc.update(np.hstack([1 - scores, scores]), labels)
        coarse.update(np.hstack([1 - scores, scores]), labels.ravel())
        distance.update(labels.astype("float32") * 3, np.array([size]))
        accuracy.update(scores[0], size)
        plain_accuracy.update(1 / size, size)
        mean.add(scores[0], np.array([size]))
        chunks.update(np.array([size + 3]), np.array([size + 1]), np.array([size]))
        plain_chunks.update(size + 3, size + 1, size)
    everything = [both, auc, coarse, distance, accuracy, plain_accuracy, mean, chunks, plain_chunks]
    yield "updated", [each.eval() for each in everything]
    for each in (accuracy, plain_accuracy, chunks, distance):
        each.reset()
    yield "reset", [each.get_config() for each in (accuracy, plain_accuracy, chunks, distance)]


def _evaluator(fluid, make):
    main, random, place = fluid.Program(), np.random.RandomState(1), fluid.CPUPlace()
    with fluid.program_guard(main, fluid.Program()), fluid.unique_name.guard(), fluid.scope_guard(fluid.Scope()):
        evaluator = make(*(fluid.data(name, [-1, 1], "int64", 1) for name in ("guess", "truth")))
        seen = [[[op.type, sorted(op.input_arg_names), sorted(op.output_arg_names)] for op in main.global_block().ops]]
        executor = fluid.Executor(place)
        for steps in (2, 1):
            evaluator.reset(executor)
            for _ in range(steps):
                truth = random.randint(1, 5, (12, 1))
                guess = np.where(np.arange(12)[:, None] % 7 == 3, random.randint(0, 5, (12, 1)), truth)
                feed = {"guess": guess, "truth": truth}
                feed = {name: fluid.create_lod_tensor(tags, [[3, 4, 5]], place) for name, tags in feed.items()}
                seen.append(executor.run(main, feed, evaluator.metrics))
            seen.append(evaluator.eval(executor))
        return seen


def observe(paddle, folder):
    fluid = paddle.fluid
    yield from _metrics(fluid)
    yield "chunks", _evaluator(fluid, lambda *tags: fluid.evaluator.ChunkEvaluator(*tags, "IOB", 2))
    yield "edits", _evaluator(fluid, lambda *tags: fluid.evaluator.EditDistance(*tags, ignored_tokens=[0]))
