import numpy as np
import pytest
from sklearn.datasets import make_circles, make_moons
from support import make_config
from tables import new_file

from mlpcls.data.builtin import load_builtin
from mlpcls.errors import InputError


@pytest.mark.parametrize("n", [5, 1000])
def test_moons_and_circles_are_scikit_learns(n):
    expected = {
        "moons": make_moons(n, noise=0.2, random_state=3),
        "circles": make_circles(n, noise=0.2, factor=0.5, random_state=3),
    }
    for name, (points, labels) in expected.items():
        setting = f"dataset={{name: {name}, n_samples: {n}, noise: 0.2, seed: 3}}"
        data = load_builtin(make_config("moons", setting).dataset)
        np.testing.assert_array_equal(np.stack(list(data.columns.values()), axis=1), points)
        np.testing.assert_array_equal(data.labels, labels)


def test_a_new_file_for_built_in_data_is_read_as_one_for_a_table_is():
    data = load_builtin(make_config("moons").dataset)
    assert new_file(data, "x1;x2\n<1;0.125\n1.250;0.375") == {"x1": [1, 1.25], "x2": [0.125, 0.375]}
    with pytest.raises(InputError, match="should hold numbers"):
        new_file(data, "x1,x2\nleft,1\nright,0\nleft,1")
