"""Notebooks, workers and scikit-learn."""

import pytest


def test_a_real_kernel(tmp_path):
    manager = pytest.importorskip("jupyter_client.manager")
    pytest.importorskip("ipykernel")
    helper = "def step(x):\n    return x + 1"
    cell = """
import dataclasses, keepwarm
@dataclasses.dataclass
class Result:
    value: int
@keepwarm.memoize
def f(x):
    print("ran", end=" ")
    return Result(step(x))
print(type(f(1)) is Result and f(1).value)
"""
    kernel, client = manager.start_new_kernel(cwd=tmp_path)

    def run(code):
        printed = []

        def collect(message):
            printed.append(message["content"].get("text", ""))

        reply = client.execute_interactive(code, output_hook=collect, timeout=60)
        assert reply["content"]["status"] == "ok", reply["content"]
        return "".join(printed).strip()

    try:
        run(helper)
        assert [run(cell), run(cell)] == ["ran 2", "2"]
        run(helper.replace("+ 1", "+ 2"))
        assert run(cell) == "ran 3"
        kernel.restart_kernel(now=True)
        client.wait_for_ready(timeout=60)
        run(helper)
        assert run(cell) == "2"
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)


def test_workers_and_their_parent_share_results_of_classes_in_main(project):
    pytest.importorskip("joblib")
    project.write(
        "main.py",
        """
        import dataclasses, multiprocessing, joblib, keepwarm
        @dataclasses.dataclass
        class Box:
            x: int
        @keepwarm.memoize
        def f(x):
            print("ran", x, flush=True)
            return Box(x)
        if __name__ == "__main__":
            f(0)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                assert pool.map(f, [0, 1]) == [Box(0), Box(1)]
            boxes = joblib.Parallel(2)(joblib.delayed(f)(x) for x in (0, 1, 2))
            assert boxes == [f(x) for x in (0, 1, 2)] == [Box(0), Box(1), Box(2)]
        """,
    )
    done = project.run()
    assert (done.stdout.split("\n"), done.stderr) == (["ran 0", "ran 1", "ran 2", ""], "")


def test_a_second_parallel_grid_search_hits(project):
    pytest.importorskip("sklearn")
    project.write(
        "main.py",
        """
        import sys, keepwarm
        from sklearn import base, datasets, decomposition, linear_model, model_selection, pipeline

        class Centre(base.TransformerMixin, base.BaseEstimator):
            def fit(self, X, y=None):
                print("fitted", flush=True)
                self.mean_ = X.mean(axis=0)
                return self
            def transform(self, X):
                return X - self.mean_

        steps = [Centre(), decomposition.PCA(3), linear_model.LogisticRegression()]
        memory = keepwarm.Memory(sys.argv[1])
        model = pipeline.make_pipeline(*steps, memory=memory)
        grid = {"logisticregression__C": [0.1, 1]}
        X, y = datasets.make_classification(random_state=0)
        for _ in range(2):
            search = model_selection.GridSearchCV(model, grid, cv=2, n_jobs=2).fit(X, y)
            print(search.best_score_, search.score(X, y), flush=True)
        memory.clear()
        model.fit(X, y)
        """,
    )
    done = project.run("main.py", "store")
    *fits, first, second, after_clearing = done.stdout.splitlines()
    assert (fits, first, after_clearing) == (["fitted"] * 3, second, "fitted")
    assert done.stderr == ""


def test_a_warm_call_imports_nothing_heavy(project):
    project.write(
        "main.py",
        """
        import sys, keepwarm
        assert "keepwarm._memo" not in sys.modules
        keepwarm.memoize(lambda x: x + 1)(1)
        heavy = {"asyncio", "cloudpickle", "filelock", "inspect", "logging", "numpy", "pandas"}
        print(sorted(heavy & set(sys.modules)))
        """,
    )
    project.run()
    assert project.output() == "[]"
