import copy

import pytest
import torch
from torch import nn

from sentlm.hardware import onednn

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch is built without oneDNN")


@pytest.fixture
def products(monkeypatch):
    """The calls that reach oneDNN."""
    calls, product = [], onednn._product
    monkeypatch.setattr(onednn, "_product", lambda *arguments: calls.append(1) or product(*arguments))
    return calls


@pytest.mark.parametrize(("processor", "calls"), [(None, 0), (onednn.AVX2, 2), (onednn.AVX512, 6)])
@pytest.mark.parametrize("transposed", [False, True])
def test_outputs_and_gradients_equal_those_in_double_precision(monkeypatch, products, processor, calls, transposed):
    """This also fails when torch moves the private name of the product."""
    monkeypatch.setattr(onednn, "advantage", lambda: processor)
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(1024, 1030), nn.ReLU(inplace=True), nn.Linear(1030, 1024, bias=False))
    if transposed:
        model[0].weight.data = model[0].weight.data.T.contiguous().T
    exact = copy.deepcopy(model).double()
    onednn.use_in(model)
    inputs = torch.randn(3, 2, 1024).transpose(0, 1).requires_grad_()

    def results(each, given):
        outputs = each(given)
        return [outputs, *torch.autograd.grad(outputs.sum(), [given, *each.parameters()])]

    for ours, expected in zip(results(model, inputs), results(exact, inputs.double()), strict=True):
        torch.testing.assert_close(ours, expected.float(), atol=1e-5, rtol=1e-5)
    assert len(products) == calls
    assert list(model.state_dict()) == list(exact.state_dict())


def test_small_layers_and_other_precisions_keep_torchs_own_product(monkeypatch, products):
    monkeypatch.setattr(onednn, "advantage", lambda: onednn.AVX512)
    inputs, weight = torch.ones(32, 512), torch.ones(512, 512)
    onednn.linear(inputs, weight[:8])
    onednn.linear(inputs[:0], weight)
    onednn.linear(inputs.double(), weight.double())
    with torch.autocast("cpu"):
        assert onednn.linear(inputs, weight).dtype == torch.bfloat16
    assert not products
    with torch.inference_mode():
        assert onednn.linear(inputs, weight).unique().tolist() == [512]
    assert len(products) == 1


@pytest.mark.parametrize(("processor", "calls"), [(onednn.AVX2, 0), (onednn.AVX512, 1)])
def test_an_encoders_batch_goes_to_onednn_only_with_avx512(monkeypatch, products, processor, calls):
    monkeypatch.setattr(onednn, "advantage", lambda: processor)
    model = nn.Sequential(nn.Linear(1024, 1024))
    onednn.pack_frozen(model)
    onednn.use_in(model)
    with torch.inference_mode():
        model(torch.ones(16, 32, 1024))
    assert len(products) == calls


def test_a_packed_layer_gives_what_it_gave_before(monkeypatch, products):
    monkeypatch.setattr(onednn, "advantage", lambda: onednn.AVX512)
    torch.manual_seed(0)
    model, inputs = nn.Sequential(nn.Linear(384, 400), nn.Linear(400, 3)), torch.randn(2, 5, 384)
    with torch.inference_mode():
        expected = model(inputs)
        onednn.pack_frozen(model)
        torch.testing.assert_close(model(inputs), expected)
    assert len(products) == 1


def test_it_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("SENTLM_ONEDNN", "0")
    assert onednn.advantage.__wrapped__() is None
