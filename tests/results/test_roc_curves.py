"""Several ROC curves at once, and the bands around them."""

import numpy as np
import pytest

import survroc as sr
from tests.reference.samples import assert_close, assert_same, draw

S = draw(240, competing=True)


def test_each_curve_is_that_of_its_own_subjects():
    landmarks = sr.Landmarks([0, 1, 1000])
    curves = sr.roc(S.surv, S.scores, [2, 4], by=S.site, landmarks=landmarks)
    assert_same(curves.auc, sr.auc(S.surv, S.scores, [2, 4], by=S.site, landmarks=landmarks))
    assert len(curves) == 16
    bootstrap = sr.Bootstrap(5)
    asks = [lambda c: c, lambda c: c.at([0.3, 0.5]), lambda c: c.cutoff(bootstrap=bootstrap)]
    asks.append(lambda c: c.band([0.5, 0.8]))
    frames = [ask(curves).to_frame() for ask in asks]
    for curve in (curves[0], curves[6], curves[-1]):
        start = curve.labels["landmark"]
        kept = S[(S.site == curve.labels["group"]) & (S.time > start)]
        y = sr.Surv.competing(kept.time - start, kept.status, cause=1)
        alone = sr.roc(y, kept.scores[curve.name], curve.time)
        for frame, ask in zip(frames, asks, strict=True):
            own = frame.filter(score=curve.name, time=curve.time, **curve.labels)
            for column in ask(alone).to_frame().drop("score", "measure", "note", strict=False):
                assert_close(own[column.name], column, 1e-9, column.name)


def test_the_bands_of_several_curves_say_why_they_cannot_be_compared():
    with pytest.raises(ValueError, match="Each curve's band is worked out on its own"):
        sr.roc(S.surv, S.scores, 3).band(0.8).contrasts()


def test_the_panel_names_each_curve_with_its_area():
    y = sr.Surv.competing(S.time, S.status, cause=1, unit="years")
    curves = sr.roc(y, {"marker": S.a}, [1, 3, 5])
    legend = curves.plot().get_legend()
    assert legend.get_title().get_text() == "AUC of marker (95% CI)"
    starts = [text.get_text().split(" (")[0] for text in legend.get_texts()]
    times = "1 year", "3 years", "5 years"
    assert starts == [f"{t}: {c.auc:.3f}" for t, c in zip(times, curves, strict=True)]


def test_accuracy_is_pooled_over_imputations_but_chosen_cutoffs_are_not():
    curves = [sr.roc(S.surv, S.a + shift, 3) for shift in (-0.03, 0, 0.05)]
    each = np.array([curve.at(0.5).ppv for curve in curves])
    pooled = sr.pool_imputations([curve.at(0.5) for curve in curves])
    assert_close(np.log(pooled.ppv / (1 - pooled.ppv)), np.log(each / (1 - each)).mean())
    assert pooled.specificity_se > curves[1].at(0.5).specificity_se
    with pytest.raises(ValueError, match="chooses its own cutoff"):
        sr.pool_imputations([curve.cutoff(bootstrap=None) for curve in curves])


@pytest.mark.parametrize("n", [12, 40, 300])
@pytest.mark.parametrize("tied", [False, True])
def test_bands_are_monotone_and_hold_their_curve(n, tied):
    for seed in range(8):
        s = draw(n, seed, tied=tied)
        curve = sr.roc(s.surv, s.a, 3)
        for band in [curve.band(), curve.band([0.2, 0.21, 0.6, 0.9])] * (curve.auc_se > 0):
            assert (np.diff([band.lower, band.upper]) <= 0).all()
            assert (
                np.diff([0 * band.se, band.lower, band.estimate, band.upper], axis=0) > -1e-12
            ).all()


def test_the_default_band_is_smoother_than_its_points():
    curve = sr.roc(S.surv, S.a, 3)
    smooth = curve.band()
    rough = curve.band(smooth.specificity)
    for side in ("lower", "upper"):
        bends = [np.square(np.diff(band[side], 3)).sum() for band in (smooth, rough)]
        assert bends[0] < bends[1] / 4
