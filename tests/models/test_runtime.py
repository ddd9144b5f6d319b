"""Selecting the device and the precision."""

import pytest

from equinet.models.runtime import Runtime


@pytest.mark.parametrize(
    ("requested_precision", "expected_precision"),
    [("16-mixed", "32-true"), ("bf16-mixed", "bf16-mixed")],
)
def test_cpu_does_not_emulate_float16(requested_precision, expected_precision):
    assert Runtime("cpu", requested_precision).precision == expected_precision


def test_device_type_creates_no_cuda_context(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.zeros", lambda *_, **__: pytest.fail("allocated on a device"))
    runtime = Runtime("auto", "16-mixed")
    assert (runtime.device_type, runtime.precision) == ("cuda", "16-mixed")
