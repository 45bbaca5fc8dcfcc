"""The learner `chronos`. Only the last test needs the extra, and none needs a download."""

import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from autoflow import AutoFlowForecaster, extras, load
from autoflow.components.base import hub
from autoflow.components.series import chronos
from autoflow.exceptions import SearchWarning

SERIES = pd.DataFrame(
    {"k": np.repeat([1, 2], 40), "t": np.tile(range(40), 2), "y": np.sqrt(np.arange(80.0))}
)


def fit(space, table=SERIES, known=None, **options):
    settings = {"time_limit": None, "max_trials": 1, "n_jobs": 1, "cv": 1, "verbose": 0} | options
    model = AutoFlowForecaster(space, horizon=3, **settings)
    return model.fit(table, "y", time_column="t", series="k", known=known)


@pytest.fixture
def stand_in(monkeypatch, tmp_path):
    """Pretend that the extra is installed, with a hub that is a folder and a naive network."""
    cache = SimpleNamespace(is_filled=False, downloads=[], download=hub.download)

    def download(model, revision, files):
        cache.downloads.append((model, revision))
        cache.is_filled = True

    monkeypatch.setattr(extras, "is_installed", lambda extra: True)
    monkeypatch.setattr(hub, "cached", lambda *_: tmp_path if cache.is_filled else None)
    monkeypatch.setattr(hub, "download", download)
    monkeypatch.setattr(chronos, "_load", lambda folder: None)
    monkeypatch.setattr(
        chronos.Chronos, "_run", lambda _, __, past, n, ___: past[:, -1:].repeat(n, 1)
    )
    return cache


def learners(model):
    return {step.name for step in model.workflow_space_._space.steps}


def test_it_joins_auto_only_with_its_extra(monkeypatch):
    monkeypatch.setattr(extras, "is_installed", lambda extra: False)
    assert "chronos" not in learners(fit("auto"))
    with pytest.raises(ValueError, match=r"chronos needs the extra autoflow-tabular\[chronos\]"):
        fit({"history->target": "chronos"})


def test_the_pinned_model_is_downloaded_once_and_never_for_an_untrusted_file(
    stand_in, tmp_path, monkeypatch
):
    model = fit({"history->target": "chronos"})
    assert stand_in.downloads == [("amazon/chronos-2", chronos.PRETRAINED["amazon/chronos-2"][0])]
    model.save(path := tmp_path / "model.autoflow")
    pd.testing.assert_frame_equal(load(path).predict(SERIES), model.predict(SERIES))
    stand_in.is_filled = False
    assert len(load(path, trusted=True).predict(SERIES)) == 6 and len(stand_in.downloads) == 2
    stand_in.is_filled = False
    monkeypatch.setattr(hub, "download", stand_in.download)
    # The hub's client is replaced by one that can do nothing.
    monkeypatch.setitem(
        sys.modules, "huggingface_hub", SimpleNamespace(hf_hub_download=None, model_info=None)
    )
    with pytest.raises(ValueError, match="nothing is downloaded for an untrusted file"):
        load(path).predict(SERIES)
    with pytest.raises(ValueError, match="nothing is downloaded for an untrusted file"):
        load(path, fitted=False).refit(SERIES)


def test_auto_takes_the_model_that_there_is_time_for(stand_in, monkeypatch):
    slow = chronos.Pretrained("0" * 40, 100.0)
    monkeypatch.setitem(chronos.PRETRAINED, "amazon/chronos-2", slow)
    assert "chronos" in learners(fit("auto"))
    assert [name for name, _ in stand_in.downloads] == ["amazon/chronos-bolt-small"]
    stand_in.is_filled = False
    monkeypatch.setitem(chronos.PRETRAINED, "amazon/chronos-bolt-small", slow)
    assert "chronos" not in learners(fit("auto")) and len(stand_in.downloads) == 1


def test_chronos_2_gets_the_future_of_known_covariates_alone(stand_in, monkeypatch):
    given = []

    def run(_, __, past, horizon, covariates):
        given[:] = covariates
        return past[:, -1:].repeat(horizon, 1)

    monkeypatch.setattr(chronos, "_is_chronos_2", lambda pipeline: True)
    monkeypatch.setattr(chronos.Chronos, "_run", run)
    table = SERIES.assign(price=SERIES.t * 2.0, visits=SERIES.t * 3.0)
    fit({"history->target": "chronos"}, table[table.t < 37], known="price").evaluate(table)
    past, future = given[0]["past_covariates"], given[0]["future_covariates"]
    assert {name: values[-1] for name, values in past.items()} == {"price": 72, "visits": 108}
    assert {name: values.tolist() for name, values in future.items()} == {"price": [74, 76, 78]}


def test_auto_goes_on_without_a_model_that_cannot_be_had(stand_in, monkeypatch):
    def offline(*_):
        raise hub.Unavailable("There is no connection.")

    monkeypatch.setattr(hub, "download", offline)
    with pytest.warns(SearchWarning, match="chronos is left out of the search"):
        assert "chronos" not in learners(fit("auto"))


def test_a_folder_through_the_makers_package(tmp_path):
    package = pytest.importorskip("chronos")
    import torch
    from chronos.chronos_bolt import ChronosBoltModelForForecasting
    from transformers import T5Config

    own = {"context_length": 512, "prediction_length": 8, "quantiles": list(chronos._LEVELS)}
    own |= {"input_patch_size": 16, "input_patch_stride": 16, "use_reg_token": True}
    config = T5Config(
        d_model=8, d_ff=8, d_kv=4, num_heads=1, num_layers=1, decoder_start_token_id=0
    )
    config.chronos_config, config.chronos_pipeline_class = own, "ChronosBoltPipeline"
    network = ChronosBoltModelForForecasting(config).eval()
    network.save_pretrained(tmp_path)
    model = fit({"history->target": {"_name": "chronos", "model": str(tmp_path)}}, metric="mase")
    contexts = torch.tensor(SERIES.y.to_numpy().reshape(2, 40), dtype=torch.float32)
    medians = package.ChronosBoltPipeline(network).predict_quantiles(contexts, 3)[1]
    np.testing.assert_allclose(model.predict(SERIES).prediction, medians.ravel().clip(0), atol=1e-3)
