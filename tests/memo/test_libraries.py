"""Objects of libraries that load or tidy up as they are used are stored, and their edits count."""

import importlib.util

import pytest

# Each defines `f` and `argument`, from which `KNOB` leads to the result.
PROGRAMS = {
    "astropy": """
        from astropy.table import MaskedColumn
        argument, f = MaskedColumn([1, 2], unit="ms"[KNOB]), lambda column: str(column.unit)
    """,
    "beartype": """
        @beartype.beartype
        def scale(x: list[int]) -> int: return sum(x) * KNOB
        argument, f = [2], lambda x: scale(x)
    """,
    "jinja2": """
        environment = jinja2.Environment(loader=jinja2.DictLoader({"a": "{{ x }}" + str(KNOB)}))
        argument, f = 2, lambda x: environment.get_template("a").render(x=x)
    """,
    "keras": """
        import numpy as np
        keras.utils.set_random_seed(KNOB)
        argument = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)])
        f = lambda model: model.predict(np.ones((1, 3)), verbose=0).tolist()
    """,
    "numba": """
        @numba.njit
        def scale(x): return x * KNOB
        argument, f = 2, lambda x: scale(x)
    """,
    "PIL": """
        from PIL import Image
        Image.new("L", (4, 4), KNOB).save("a.png")
        argument, f = Image.open("a.png"), lambda image: image.getpixel((0, 0))
    """,
    "sympy": """
        x = sympy.Symbol("x")
        curve = sympy.lambdify(x, x + KNOB, "math")
        argument, f = 2, lambda value: curve(value)
    """,
    "torch": """
        torch.manual_seed(KNOB)
        argument = torch.compile(torch.nn.Linear(2, 1), backend="eager")
        f = lambda net: net(torch.ones(2)).item()
    """,
    "xarray": """
        if not os.path.exists(name := f"{KNOB}.nc"):
            xarray.Dataset({"v": ("t", [1.0, KNOB])}).to_netcdf(name)
        argument, f = xarray.open_dataset(name), lambda data: float(data.v.sum())
    """,
}


@pytest.mark.parametrize("library", PROGRAMS)
def test_ordinary_use_is_stored_and_not_stale(project, library):
    if not importlib.util.find_spec(library):
        pytest.skip(f"{library} is not installed")
    project.write(
        "main.py",
        f"""
        import os, sys, keepwarm, {library}
        KNOB = int(sys.argv[1])
        {PROGRAMS[library]}
        print(keepwarm.memoize(f)(argument), keepwarm.stats().hits, sep=";")
        """,
    )
    runs = [project.run("main.py", knob, KERAS_BACKEND="jax") for knob in "001"]
    assert not [each.stderr for each in runs if "KeepwarmWarning" in each.stderr]
    (first, cold), (again, warm), (other, edited) = (r.stdout.strip().split(";") for r in runs)
    assert (first == again != other, cold, warm, edited) == (True, "0", "1", "0")
