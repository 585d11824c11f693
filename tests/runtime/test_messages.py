import os
import pickle

import numpy as np
import pytest

from jcxr.data.case import Case
from jcxr.runtime import cluster
from jcxr.runtime.cluster.messages import decode, encode
from jcxr.training.logs import MetricsLog


def test_records_and_arrays_arrive_whole():
    case = Case("a", "set", "a.png", {"heart": "h.png"}, "p")
    found = decode(encode([case, cluster.Failure("no", 2), np.float16(2), np.eye(2)[::-1]]))
    assert found[:3] == [case, ("no", 2), 2]
    assert found[3].tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize("code", [os.getcwd, eval, np.load, MetricsLog, encode])
def test_a_message_cannot_name_code(code):
    with pytest.raises(pickle.UnpicklingError, match="is not data"):
        decode(encode(code))


def test_shares_go_back_in_order():
    assert cluster.interleave(["adg", "be", "cf"]) == list("abcdefg")
