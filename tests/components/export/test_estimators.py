"""Trees, ensembles, kernels and transformers against their own methods, mostly without saving them."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import tensorflow as tf
import xgboost
from sklearn import ensemble, preprocessing, svm, tree
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA, IncrementalPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from sparsefx.components import to_sparse_tensor
from sparsefx.components.export.scikit_learn.converters import converters
from sparsefx.components.export.scikit_learn.functions import _FUNCTIONS
from sparsefx.components.export.scikit_learn.place import Place
from sparsefx.components.export.scikit_learn.table import Table
from sparsefx.pipeline import export_model, predict
from tests.components.export.pipelines import at_thresholds
from tests.support import as_array

pytestmark = pytest.mark.filterwarnings("ignore")

ROWS = 240
random = np.random.default_rng(0)
SMOOTH = random.normal(size=(ROWS, 5))
X = np.column_stack(
    [
        SMOOTH[:, 0],
        random.choice([-1.0, 1.0], ROWS),
        random.integers(0, 7, ROWS),
        random.poisson(0.7, ROWS) * 0.1,
        1.7e9 + random.integers(0, 2000, ROWS),
        random.integers(0, 40, ROWS),
    ]
)
SIGNAL = X[:, 0] + X[:, 1] + X[:, 2] % 3 + 9 * X[:, 3] + (X[:, 4] > 1.7e9 + 900) + X[:, 5] % 2 * 2
GAPPY = np.where(random.random(X.shape) < [0.2, 0, 0.2, 0.1, 0, 0.1], np.nan, X)
TARGETS = {
    "two": (SIGNAL > 3).astype(int),
    "many": np.digitize(SIGNAL, [2, 3.5, 5]),
    "number": np.exp(SIGNAL / 3),
    "share": 1 / (1 + np.exp(3 - SIGNAL)),
    "numbers": np.column_stack([SIGNAL, 1e5 * X[:, 0]]),
    "labels": np.column_stack([SIGNAL > 3, X[:, 0] > 0, X[:, 2] > 1]).astype(int),
    "outputs": np.column_stack([SIGNAL > 3, np.digitize(SIGNAL, [2, 5])]),
}
FEW, XGB = {"n_estimators": 8, "random_state": 0}, {"n_estimators": 8, "n_jobs": 1}
LGBM = XGB | {"verbose": -1, "min_child_samples": 3, "min_data_per_group": 3, "cat_smooth": 1}
HIST = {"max_iter": 8, "min_samples_leaf": 3}
CATEGORIES = {"feature_types": list("qqcqqc"), "enable_categorical": True}


def converted(model, rows):
    tensor = to_sparse_tensor(rows) if scipy.sparse.issparse(rows) else tf.constant(rows)
    return Place(converters(), model).convert(Table.of(tensor, rows.shape[1]))


def assert_methods(model, rows, tolerance=1e-9):
    answers = converted(model, rows)
    if isinstance(answers, list):
        for at, own in enumerate(answers):
            assert own.classes[own.predict].tolist() == model.predict(rows)[:, at].tolist()
            np.testing.assert_allclose(own.predict_proba, model.predict_proba(rows)[at], 0, tolerance)
        return
    for method in ("predict", "predict_proba", "decision_function"):
        if hasattr(model, method):
            ours, theirs = getattr(answers, method).numpy(), getattr(model, method)(rows)
            if method == "predict" and answers.classes is not None and ours.ndim == 1:
                ours = answers.classes[ours]
            assert ours.shape == theirs.shape
            np.testing.assert_allclose(ours.astype(float), theirs.astype(float), tolerance, tolerance)


TREES = [
    (tree.DecisionTreeClassifier(random_state=0), "many outputs", "gaps sparse"),
    (tree.DecisionTreeClassifier(min_samples_split=1000), "many", "sparse"),
    (tree.ExtraTreeRegressor(random_state=0), "number numbers", "sparse"),
    (ensemble.RandomForestClassifier(**FEW, class_weight="balanced"), "two many labels", "gaps sparse"),
    (ensemble.RandomForestRegressor(**FEW, max_depth=4), "numbers", "gaps"),
    (ensemble.ExtraTreesClassifier(**FEW, min_samples_leaf=3), "many", "sparse"),
    (ensemble.GradientBoostingClassifier(**FEW, n_iter_no_change=1, tol=0.05), "two many", "sparse"),
    (ensemble.GradientBoostingClassifier(**FEW, loss="exponential", init="zero"), "two", ""),
    (ensemble.GradientBoostingRegressor(**FEW, loss="huber"), "number", "sparse"),
    (ensemble.HistGradientBoostingClassifier(**HIST, categorical_features=[2, 5]), "two many", "gaps"),
    (ensemble.HistGradientBoostingRegressor(**HIST, loss="poisson", max_bins=9), "number", "gaps"),
    (ensemble.HistGradientBoostingRegressor(early_stopping=True, tol=0.1, random_state=0), "number", ""),
    (
        ensemble.BaggingClassifier(**FEW, max_features=4, max_samples=9, bootstrap_features=True),
        "many",
        "gaps",
    ),
    (ensemble.BaggingRegressor(**FEW), "number numbers", "sparse"),
    (ensemble.AdaBoostClassifier(**FEW), "two many", "sparse"),
    (ensemble.AdaBoostRegressor(**FEW), "number", "sparse"),
    (xgboost.XGBClassifier(**XGB), "two many labels", "gaps sparse"),
    (xgboost.XGBClassifier(**XGB, **CATEGORIES), "many", "gaps sparse"),
    (xgboost.XGBClassifier(**XGB, objective="multi:softmax", tree_method="exact", gamma=2), "many", "gaps"),
    (xgboost.XGBClassifier(**XGB, booster="dart", rate_drop=0.5, missing=1.0), "two", "sparse"),
    (xgboost.XGBRFClassifier(**XGB, missing=0.0), "many", "sparse"),
    (xgboost.XGBRegressor(**XGB), "numbers", "gaps sparse"),
    (xgboost.XGBRegressor(**XGB, objective="reg:quantileerror", quantile_alpha=[0.1, 0.9]), "number", ""),
    *(
        (xgboost.XGBClassifier(**XGB, objective=f"binary:{name}"), "two", "")
        for name in ("logitraw", "hinge")
    ),
    *(
        (xgboost.XGBRegressor(**XGB, objective=name), "share", "")
        for name in [
            "reg:logistic",
            "reg:squaredlogerror",
            "reg:pseudohubererror",
            "reg:absoluteerror",
            "reg:gamma",
            "reg:tweedie",
            "count:poisson",
            "survival:cox",
        ]
    ),
    (lightgbm.LGBMClassifier(**LGBM), "two many", "gaps sparse"),
    (lightgbm.LGBMClassifier(**LGBM, zero_as_missing=True, sigmoid=0.7), "two", "gaps sparse"),
    (lightgbm.LGBMClassifier(**LGBM, cat_column=[2, 5], objective="multiclassova"), "many", "gaps sparse"),
    (lightgbm.LGBMClassifier(**LGBM, boosting_type="rf", subsample=0.7, subsample_freq=1), "many", ""),
    (
        lightgbm.LGBMRegressor(**LGBM, boosting_type="dart", reg_sqrt=True, use_missing=False),
        "number",
        "gaps",
    ),
    (lightgbm.LGBMRegressor(verbose=-1, min_child_samples=1000), "number", ""),
    *(
        (lightgbm.LGBMRegressor(**LGBM, objective=name), "share", "")
        for name in [
            "l1",
            "huber",
            "fair",
            "quantile",
            "mape",
            "poisson",
            "gamma",
            "tweedie",
            "xentropy",
            "xentlambda",
        ]
    ),
]


@pytest.mark.parametrize(
    "model, task, form",
    [(m, task, form) for m, tasks, forms in TREES for task in tasks.split() for form in ["", *forms.split()]],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_trees_on_and_beside_their_thresholds(model, task, form):
    train = GAPPY if form == "gaps" else X
    model = clone(model).fit(scipy.sparse.csr_matrix(train) if form == "sparse" else train, TARGETS[task])
    library = type(model).__module__.split(".")[0]
    odd = [-3, -1, -0.5, 0, 2.5, 77, 1e10, *[np.nan] * 3 * (form == "gaps" or library != "sklearn")]
    rows = at_thresholds(model, train, odd)
    if form == "sparse":
        rows = scipy.sparse.csr_matrix(rows)
        rows.data[::17] = 0
    assert_methods(model, rows, 1e-6 if library == "xgboost" else 1e-9)


def test_rows_leave_a_tree_of_any_depth():
    x = np.arange(200.0)[:, None]
    model = tree.DecisionTreeClassifier().fit(x, np.arange(200) % 2)
    assert model.get_depth() > 100
    assert_methods(model, at_thresholds(model, x))


def test_early_stopping_ends_where_the_library_ends():
    parts = {"eval_set": [(X[:60], TARGETS["two"][60:120])]}
    theirs = xgboost.XGBClassifier(early_stopping_rounds=4).fit(X, TARGETS["two"], verbose=False, **parts)
    booster = theirs.get_booster()
    assert theirs.best_iteration + 1 < booster.num_boosted_rounds()
    assert_methods(theirs, X, 1e-6)
    np.testing.assert_allclose(
        converted(booster, X).decision_function, booster.predict(xgboost.DMatrix(X)), 1e-6
    )
    data = lightgbm.Dataset(X, TARGETS["number"])
    booster = lightgbm.train(
        {"verbose": -1, "early_stopping_round": 4},
        data,
        valid_sets=[data.create_valid(X[:60], TARGETS["number"][60:120])],
        keep_training_booster=True,
    )
    assert booster.best_iteration < booster.current_iteration()
    np.testing.assert_allclose(converted(booster, X).predict, booster.predict(X), 1e-12)


def test_rankers():
    grades = TARGETS["many"]
    assert_methods(xgboost.XGBRanker(**XGB).fit(X, grades, qid=np.arange(ROWS) // 20), X, 1e-6)
    assert_methods(lightgbm.LGBMRanker(**LGBM).fit(X, grades, group=[20] * (ROWS // 20)), X)


@pytest.mark.parametrize(
    "model",
    [
        ensemble.HistGradientBoostingClassifier(**HIST, categorical_features="from_dtype"),
        xgboost.XGBClassifier(**XGB, enable_categorical=True),
        lightgbm.LGBMClassifier(**LGBM),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_categories_of_a_dataframe_are_read_from_a_file(model, tmp_path):
    cafe = "cafe" if isinstance(model, xgboost.XGBModel) else "café"
    shops = pd.CategoricalDtype(["web", cafe, "app", "x y", "desk", "7", "post", "never"])
    train = pd.DataFrame({"the size": GAPPY[:, 0], "zone": pd.Categorical(X[:, 5].astype(int) * 7 - 9)})
    train["shop"] = pd.Categorical.from_codes(np.nan_to_num(GAPPY[:, 2], nan=-1).astype(int), dtype=shops)
    export_model(model.fit(train, TARGETS["many"]), tmp_path / "model", sample=train)
    new = train.astype({"shop": object, "zone": int})
    new.loc[:20, "shop"], new.loc[10:30, "zone"] = "unheard", 3
    new.to_csv(tmp_path / "new.csv", index=False)
    found = predict(tmp_path / "model", tmp_path / "new.csv")
    wanted = model.predict_proba(new.astype(train.dtypes))
    np.testing.assert_allclose(found.iloc[:, 1:], wanted, 0, 1e-6)
    assert found["label"].tolist() == wanted.argmax(1).tolist()


def members(*more):
    listed = [LogisticRegression(), ensemble.RandomForestClassifier(**FEW), "drop", *more]
    return [(f"m{at}", member) for at, member in enumerate(listed)]


REGRESSORS = [("a", Ridge()), ("b", tree.DecisionTreeRegressor(max_depth=3)), ("c", "drop")]
SAMME = {"algorithm": "SAMME"} if "algorithm" in ensemble.AdaBoostClassifier().get_params() else {}
OTHERS = [
    (GaussianNB(), "two many", ""),
    *((LinearDiscriminantAnalysis(solver), "two many", "") for solver in ("svd", "lsqr")),
    *(
        (make_pipeline(LinearDiscriminantAnalysis(solver, n_components=2), GaussianNB()), "many", "")
        for solver in ("svd", "eigen")
    ),
    (KNeighborsClassifier(4), "two many outputs", "sparse"),
    (KNeighborsClassifier(weights="distance", metric="cosine"), "many", "sparse"),
    (KNeighborsRegressor(weights="distance"), "number numbers", "sparse"),
    *(
        (KNeighborsRegressor(**metric), "number", "")
        for metric in ({"p": 1}, {"p": 3}, {"metric": "chebyshev"})
    ),
    (svm.SVC(), "two many", "sparse"),
    (svm.SVC(kernel="poly", coef0=0.5, probability=True, random_state=0), "two many", "sparse"),
    (svm.SVC(kernel="sigmoid", break_ties=True), "many", ""),
    (svm.NuSVC(nu=0.2, kernel="linear", decision_function_shape="ovo"), "many", "sparse"),
    *((model, "number", "sparse") for model in (svm.SVR(), svm.NuSVR(gamma="auto"))),
    (svm.SVR(epsilon=100), "number", ""),
    (ensemble.VotingClassifier(members(RidgeClassifier()), weights=[1, 2, 9, 1]), "two many", "sparse"),
    (ensemble.VotingClassifier(members(GaussianNB()), voting="soft"), "many", ""),
    (ensemble.VotingRegressor(REGRESSORS, weights=[1, 3, 2]), "number", "sparse"),
    (ensemble.BaggingClassifier(RidgeClassifier(), 3, max_features=3, random_state=0), "two many", "sparse"),
    (ensemble.BaggingRegressor(Ridge(), 3, bootstrap_features=True, random_state=0), "number", ""),
    (ensemble.AdaBoostClassifier(LogisticRegression(), **FEW), "two many", ""),
    (ensemble.AdaBoostClassifier(**FEW, **SAMME), "two many", ""),
    (ensemble.AdaBoostRegressor(LinearRegression(), **FEW), "number", ""),
    (ensemble.StackingClassifier(members(svm.LinearSVC()), cv=2, passthrough=True), "two many", "sparse"),
    (ensemble.StackingClassifier(members(), RidgeClassifier(), cv=2, stack_method="predict"), "many", ""),
    (ensemble.StackingRegressor(REGRESSORS, cv=2), "number", ""),
    *(
        (CalibratedClassifierCV(model, method=method, cv=2), "two many", "")
        for model in (OneVsRestClassifier(LogisticRegression()), GaussianNB())
        for method in sorted(CalibratedClassifierCV._parameter_constraints["method"][0].options)
    ),
    (MultiOutputClassifier(LogisticRegression()), "labels outputs", "sparse"),
    (MultiOutputRegressor(svm.SVR()), "numbers", ""),
    (TransformedTargetRegressor(Ridge(), func=np.log1p, inverse_func=np.expm1), "number", "sparse"),
    (
        TransformedTargetRegressor(Ridge(), transformer=preprocessing.PowerTransformer("box-cox")),
        "number",
        "",
    ),
    *(
        (
            TransformedTargetRegressor(tree.ExtraTreeRegressor(max_depth=4), transformer=way),
            "number numbers",
            "",
        )
        for way in (
            None,
            preprocessing.PowerTransformer(),
            preprocessing.QuantileTransformer(n_quantiles=20, output_distribution="normal"),
            preprocessing.QuantileTransformer(n_quantiles=20),
            make_pipeline(preprocessing.RobustScaler(), preprocessing.MinMaxScaler((2, 5))),
        )
    ),
]


@pytest.mark.parametrize(
    "model, task, form",
    [
        (m, task, form)
        for m, tasks, forms in OTHERS
        for task in tasks.split()
        for form in ["", *forms.split()]
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_the_other_models(model, task, form):
    x = np.column_stack([SMOOTH[:, :4], X[:, 1] / 20, X[:, 3] / 2, np.zeros(ROWS) if form else SMOOTH[:, 4]])
    x = scipy.sparse.csr_matrix(x) if form else x
    y = TARGETS[task] * (1 + 4 * (is_classifier(model) and task == "many"))
    assert_methods(clone(model).fit(x[:160], y[:160]), x[160:], 1e-7)


def test_neighbours_among_large_numbers_and_of_a_training_row():
    x = np.column_stack([X[:, 4], SMOOTH[:, 0]])
    assert_methods(KNeighborsRegressor(weights="distance").fit(x[:160], SIGNAL[:160]), x, 1e-7)


POSITIVE = np.abs(GAPPY[:, [0, 2, 3]]) + 0.1
TRANSFORMERS = [
    (PCA(3, whiten=True), SMOOTH + 50),
    (PCA(2, svd_solver="arpack"), scipy.sparse.csr_matrix(X[:, :4])),
    (IncrementalPCA(2), SMOOTH),
    (preprocessing.PolynomialFeatures(3), SMOOTH),
    (preprocessing.PolynomialFeatures((2, 3), interaction_only=True), SMOOTH),
    (preprocessing.PolynomialFeatures(3, include_bias=False), scipy.sparse.csr_matrix(X[:, :4])),
    (preprocessing.PowerTransformer(), GAPPY[:, :4]),
    (preprocessing.PowerTransformer("box-cox", standardize=False), POSITIVE),
    *(
        (preprocessing.QuantileTransformer(n_quantiles=30, output_distribution=output), x)
        for output in ("uniform", "normal")
        for x in (GAPPY, scipy.sparse.csr_matrix(X[:, 2:]))
    ),
    (preprocessing.FunctionTransformer(np.log1p), scipy.sparse.csr_matrix(X[:, 2:])),
    (preprocessing.FunctionTransformer(scipy.sparse.csr_matrix.toarray), scipy.sparse.csr_matrix(X)),
    *((preprocessing.FunctionTransformer(function), GAPPY[:, :4]) for function in _FUNCTIONS),
    *(
        (preprocessing.TargetEncoder(target_type=kind), GAPPY[:, [2, 5]])
        for kind in ("continuous", "multiclass")
    ),
]


@pytest.mark.parametrize("transformer, x", TRANSFORMERS, ids=[type(t).__name__ for t, _ in TRANSFORMERS])
def test_the_transformers(transformer, x):
    theirs = clone(transformer).fit(x[:40], TARGETS["many"][:40]).transform(x)
    table = converted(clone(transformer).fit(x[:40], TARGETS["many"][:40]), x)
    assert table.is_sparse == scipy.sparse.issparse(theirs)
    ours, theirs = (m.toarray() if hasattr(m, "toarray") else m for m in (as_array(table.numbers()), theirs))
    np.testing.assert_allclose(ours, theirs, 1e-9, 1e-9)
