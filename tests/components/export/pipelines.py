"""Seeded random scikit-learn pipelines and tables, and what TensorFlow alone makes of their exports."""

import random
import re

import lightgbm
import numpy as np
import pandas as pd
import scipy.sparse
import tensorflow as tf
import xgboost
from sklearn import ensemble, naive_bayes, neighbors, preprocessing, svm, tree
from sklearn import feature_selection as selection
from sklearn import linear_model as linear
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import (
    CountVectorizer,
    HashingVectorizer,
    TfidfTransformer,
    TfidfVectorizer,
)
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.svm import LinearSVC, LinearSVR

from sparsefx.components import Vectorizer

WORDS = "the of my card Card pin fee rate école ÉCOLE naïve straße ΟΔΟΣ 東京 a I can't top-up 42 £5".split()  # noqa: SIM905


def table(seed, rows, *, unseen=False):
    draw = np.random.default_rng(seed)

    def choice(values, new, gaps=0.0, dtype=object):
        values = [*values, *new * unseen]
        weights = 0.55 ** np.arange(len(values)) + 0.1 * unseen
        cells = np.array(values, dtype)[draw.choice(len(values), rows, p=weights / weights.sum())]
        return np.where(draw.random(rows) < gaps, np.nan, cells) if gaps else cells

    words = WORDS + ["unheard", "of‑late"] * unseen
    return pd.DataFrame(
        {
            "the text": [" ".join(draw.choice(words, draw.integers(0, 12))) for _ in range(rows)],
            "shop": choice(["web", "app", "café", "desk", "x y", "2"], ["post"], 0.1),
            "side": choice(["left", "right"], ["up"], 0.1 * unseen),
            "zone": choice([3, 1, 70_000_001, -2, 0], [9], dtype=np.int64),
            "size": choice([0.1, 2.5, 0.0, 7.0], [0.3], 0.1, np.float64),
            "paid": draw.random(rows) < 0.4,
            "fare": np.where(draw.random(rows) < 0.1, np.nan, draw.integers(0, 40, rows) * 0.35),
            "time": 1_700_000_000 + draw.integers(0, 30 + 20 * unseen, rows),
            "gain": draw.normal(size=rows).round(1),
            "void": np.full(rows, 1.0 if unseen else np.nan),
        }
    )


def thresholds_of(model):
    """Pairs of a column and a threshold, as each library reports them."""
    if hasattr(model, "tree_"):
        return [pair for pair in zip(model.tree_.feature, model.tree_.threshold, strict=True) if pair[0] >= 0]
    if hasattr(model, "estimators_"):
        members = list(
            model.estimators_.flat if isinstance(model.estimators_, np.ndarray) else model.estimators_
        )
        columns = getattr(model, "estimators_features_", [range(model.n_features_in_)] * len(members))
        return [(own[at], x) for m, own in zip(members, columns, strict=True) for at, x in thresholds_of(m)]
    if hasattr(model, "_predictors"):
        listed = [False] * model.n_features_in_ if model.is_categorical_ is None else model.is_categorical_
        columns = np.argsort(np.invert(listed), kind="stable")
        nodes = np.concatenate([predictor.nodes for some in model._predictors for predictor in some])
        nodes = nodes[(nodes["is_leaf"] == 0) & (nodes["is_categorical"] == 0)]
        return list(zip(columns[nodes["feature_idx"]], nodes["num_threshold"], strict=True))
    if hasattr(model, "get_booster"):
        found = re.findall(r"\[f(\d+)<(.+?)\]", "".join(model.get_booster().get_dump()))
        return [(int(column), float(np.float32(threshold))) for column, threshold in found]
    if hasattr(model, "booster_"):
        found = re.findall(
            r"'split_feature': (\d+),[^{]*?'threshold': ([^',]+),", str(model.booster_.dump_model())
        )
        return [(int(column), float(threshold)) for column, threshold in found]
    return []


def at_thresholds(model, train, odd=()):
    """Rows of `train`, with cells on each threshold, one float32 or float64 beside it, or among `odd`."""
    draw, pools = np.random.default_rng(0), [list(odd) for _ in train.T]
    for column, value in set(thresholds_of(model)):
        if abs(value) < 1e30:
            near = [np.float32(value), *np.nextafter(np.float32(value), np.float32([-np.inf, np.inf]))]
            # Halfway between two float32, a float64 is rounded to the even one.
            pools[column] += [value, *np.nextafter(value, [-np.inf, np.inf]), *near]
            pools[column] += [(float(near[0]) + float(other)) / 2 for other in near[1:]]
    cells = [(column, value) for column, pool in enumerate(pools) for value in pool] * 2
    rows = train[draw.integers(0, len(train), len(cells))]
    for row, (column, value) in zip(rows, cells, strict=True):
        row[column] = value
    return np.vstack([train, rows])


class Maker(random.Random):
    has_one_target = False

    def flip(self):
        return self.random() < 0.5

    def text(self):
        tokens = {
            "analyzer": (analyzer := self.choice(["word", "word", "char", "char_wb"])),
            "ngram_range": self.choice([(1, 1), (1, 2), (2, 3)]),
            "lowercase": self.flip(),
            "strip_accents": self.choice([None, "ascii", "unicode"]),
            "binary": self.random() < 0.2,
        }
        if analyzer == "word":
            tokens["stop_words"] = self.choice([None, "english", ["my", "pin"]])
            tokens["token_pattern"] = self.choice([r"(?u)\b\w\w+\b", r"\S+", r"\w+(?:'\w+)?"])
        norm = self.choice(["l1", "l2", None])
        weights = {
            "norm": norm,
            "use_idf": self.flip(),
            "smooth_idf": self.flip(),
            "sublinear_tf": self.flip(),
        }
        return self.choice(
            [
                CountVectorizer(**tokens, max_features=30),
                TfidfVectorizer(**tokens, **weights),
                make_pipeline(CountVectorizer(**tokens), TfidfTransformer(**weights)),
                HashingVectorizer(
                    **tokens, n_features=self.choice([7, 64]), norm=norm, alternate_sign=self.flip()
                ),
                HashingVectorizer(**tokens, n_features=16, norm=norm),
                self.choice(
                    [
                        Vectorizer(**tokens, weighting="bm25"),
                        Vectorizer(**tokens, weighting="tfidf", hash_buckets=32),
                    ]
                ),
            ]
        )

    def texts(self):
        if self.random() < 0.7:
            return self.text()
        parts = [("a", self.text()), ("none", "drop"), ("b", self.text())]
        return FeatureUnion(parts, transformer_weights=self.choice([None, {"b": 0.3}]))

    def encoder(self):
        if self.has_one_target and self.random() < 0.25:
            return preprocessing.TargetEncoder(cv=2)
        rare = self.choice([{}, {"min_frequency": 8}, {"max_categories": 3}])
        if self.random() < 0.3:
            return preprocessing.OrdinalEncoder(
                handle_unknown="use_encoded_value", unknown_value=20, encoded_missing_value=21, **rare
            )
        return preprocessing.OneHotEncoder(
            handle_unknown=self.choice(["ignore", "infrequent_if_exist"]),
            drop=self.choice([None, None, "first", "if_binary"]),
            sparse_output=self.flip(),
            **rare,
        )

    def categories(self):
        columns = self.sample(["shop", "side", "zone", "size", "paid"], self.randint(1, 4))
        if self.flip():
            return self.encoder(), columns
        if set(columns) <= {"shop", "side"}:
            imputer = SimpleImputer(
                strategy=self.choice(["constant", "most_frequent"]), add_indicator=self.flip()
            )
        else:
            imputer, columns = (
                SimpleImputer(strategy="most_frequent", add_indicator=self.flip()),
                ["size", *set(columns) & {"shop"}, "zone"],
            )
        return make_pipeline(imputer, self.encoder()), columns

    def scaler(self):
        return self.choice(
            [
                preprocessing.StandardScaler(with_mean=self.flip(), with_std=self.flip()),
                preprocessing.MinMaxScaler((-1, 2), clip=self.flip()),
                preprocessing.MaxAbsScaler(),
                preprocessing.RobustScaler(with_centering=self.flip(), with_scaling=self.flip()),
                preprocessing.Normalizer(self.choice(["l1", "l2", "max"])),
            ]
        )

    def curve(self):
        output = self.choice(["uniform", "normal"])
        return self.choice(
            [
                preprocessing.PowerTransformer(standardize=self.flip()),
                preprocessing.QuantileTransformer(n_quantiles=20, output_distribution=output),
                preprocessing.FunctionTransformer(self.choice([np.arcsinh, np.tanh, np.square])),
                preprocessing.PolynomialFeatures(interaction_only=self.flip()),
                PCA(1, whiten=self.flip()),
            ]
        )

    def bins(self):
        encode = self.choice(["onehot", "onehot-dense", "ordinal"])
        return preprocessing.KBinsDiscretizer(
            4, encode=encode, strategy=self.choice(["uniform", "quantile", "kmeans"])
        )

    def numbers(self):
        columns = ["fare", *self.sample(["size", "gain", "void", "paid"], self.randint(0, 3))]
        strategy = self.choice(["mean", "median", "most_frequent", "constant"])
        imputer = SimpleImputer(strategy=strategy, add_indicator=self.flip(), keep_empty_features=self.flip())
        scaler = self.scaler()
        if "paid" in columns:
            imputer.strategy = "mean"
        # A row's norm is a sum, whose last digit depends on its order.
        last = "passthrough" if isinstance(scaler, preprocessing.Normalizer) else self.bins()
        last = self.choice([last, FeatureUnion([("same", "passthrough"), ("other", self.scaler())]), None])
        scaler, last = (self.curve(), None) if self.random() < 0.35 else (scaler, last)
        return Pipeline([("fill", imputer), ("scale", scaler), ("last", last)]), columns

    def columns(self):
        position = {name: at for at, name in enumerate(table(0, 1))}
        inner = ColumnTransformer(
            [("time", self.choice([self.bins(), preprocessing.StandardScaler()]), [0])],
            remainder="passthrough",
        )
        parts = [
            ("words", self.texts(), "the text"),
            ("kinds", *self.categories()),
            ("amounts", *self.numbers()),
            (
                "nested",
                inner,
                self.choice(
                    [slice("time", "gain"), slice(7, 9), [name in ("time", "gain") for name in position]]
                ),
            ),
            ("as_is", "passthrough", self.choice([["gain", "paid"], [-2], []])),
            ("gone", "drop", ["void"]),
        ]
        parts = parts[:1] * self.flip() + parts[1:3] + self.sample(parts[3:], self.randint(0, 3))
        self.shuffle(parts)
        weights = self.choice([None, {"amounts": 0.5, "kinds": 3}])
        return ColumnTransformer(
            parts, sparse_threshold=self.choice([0, 0.3, 1]), transformer_weights=weights
        )

    def middle(self, has_target):
        steps = [
            preprocessing.MaxAbsScaler(),
            preprocessing.StandardScaler(with_mean=False),
            preprocessing.RobustScaler(with_centering=False),
            preprocessing.Normalizer(self.choice(["l1", "l2", "max"])),
            selection.VarianceThreshold(),
            TruncatedSVD(2, random_state=0),
            TfidfTransformer(),
            ColumnTransformer([("some", preprocessing.MaxAbsScaler(), [1, 0, 1])], remainder="passthrough"),
        ]
        if has_target:
            steps += [
                selection.SelectKBest(selection.f_regression, k=2),
                selection.SelectPercentile(selection.f_regression, percentile=80),
                selection.SelectFromModel(linear.Ridge()),
                selection.RFE(linear.Ridge(), step=0.3),
            ]
        return self.sample(steps, self.choice([0, 1, 1]))

    def trees(self, role):
        few = {"n_estimators": 4, "random_state": 0}
        makers = {
            "DecisionTree": (tree, {"random_state": 0}),
            "RandomForest": (ensemble, few),
            "ExtraTrees": (ensemble, few),
            "GradientBoosting": (ensemble, few),
            "HistGradientBoosting": (ensemble, {"max_iter": 4, "min_samples_leaf": 2, "max_bins": 9}),
            "XGB": (xgboost, few | {"n_jobs": 1}),
            "LGBM": (lightgbm, few | {"n_jobs": 1, "min_child_samples": 2, "verbose": -1}),
        }
        name = self.choice([*makers, "XGB", "HistGradientBoosting"])
        return getattr(makers[name][0], name + role)(**makers[name][1])

    def shipped(self, task):
        """Trees, kernels and neighbours, alone or inside an ensemble."""
        role = "Regressor" if task.startswith("number") else "Classifier"
        members = [
            ("a", self.trees(role)),
            ("b", linear.Ridge() if role == "Regressor" else linear.LogisticRegression()),
        ]
        kernel = {"kernel": self.choice(["rbf", "sigmoid"]), "max_iter": 200}
        choices = [
            *(self.trees(role) for _ in range(5)),
            getattr(ensemble, f"Voting{role}")(members),
            getattr(ensemble, f"Stacking{role}")(members, cv=2),
            getattr(ensemble, f"Bagging{role}")(n_estimators=3, max_features=0.7, random_state=0),
            getattr(ensemble, f"AdaBoost{role}")(n_estimators=4, random_state=0),
        ]
        if role == "Regressor":
            logs = TransformedTargetRegressor(self.trees(role), func=np.arcsinh, inverse_func=np.sinh)
            choices += [svm.SVR(**kernel), logs]
        else:
            choices += [
                svm.SVC(**kernel, probability=self.flip(), random_state=0),
                CalibratedClassifierCV(self.trees(role), method=self.choice(["sigmoid", "isotonic"]), cv=2),
                self.choice([naive_bayes.GaussianNB(), LinearDiscriminantAnalysis()]),
            ]
        if task in ("labels", "numbers"):
            wrapped = (MultiOutputClassifier if task == "labels" else MultiOutputRegressor)(self.trees(role))
            choices = [wrapped, wrapped, getattr(ensemble, f"RandomForest{role}")(4, random_state=0)]
        return self.choice([*choices, getattr(neighbors, f"KNeighbors{role}")(3)])

    def classifier(self, task):
        perceptron = MLPClassifier(
            self.choice([(4,), (5, 3)]),
            self.choice(["relu", "tanh", "logistic", "identity"]),
            max_iter=8,
            random_state=0,
        )
        own = [
            linear.LogisticRegression(max_iter=20, solver=self.choice(["lbfgs", "newton-cholesky"])),
            linear.SGDClassifier(
                self.choice(["hinge", "log_loss", "modified_huber"]), alpha=1, random_state=0
            ),
            linear.RidgeClassifier(),
            linear.Perceptron(random_state=0),
            LinearSVC(max_iter=50, random_state=0),
            naive_bayes.MultinomialNB(),
            naive_bayes.ComplementNB(norm=self.flip()),
            naive_bayes.BernoulliNB(binarize=self.choice([0.0, 0.37])),
            perceptron,
        ]
        wrapped = OneVsRestClassifier(self.choice(own))
        return self.choice(
            [wrapped, wrapped, perceptron, own[2]] if task == "labels" else [*own, wrapped, wrapped, wrapped]
        )

    def regressor(self, task):
        own = [
            linear.Ridge(),
            linear.Lasso(0.01),
            linear.LinearRegression(),
            MLPRegressor(hidden_layer_sizes=(4,), max_iter=8, random_state=0),
        ]
        if task == "number":
            own += [LinearSVR(random_state=0), linear.PoissonRegressor(), linear.HuberRegressor()]
            own += [linear.TweedieRegressor(power=self.choice([0, 1.5]))]
        return self.choice(own)


def random_case(seed):
    """A fitted pipeline, and new rows for it with unseen and missing values."""
    maker, draw, rows = Maker(seed), np.random.default_rng(seed), 80
    train, new = table(seed, rows), pd.concat([table(seed, rows)[:30], table(seed + 1, 40, unseen=True)])
    task = maker.choice(["two", "many", "many", "labels", "number", "numbers", "features"])
    y = {
        "two": draw.choice(["no", "yes"], rows),
        "many": draw.choice([5, 10, 20, 30], rows, p=[0.1, 0.2, 0.3, 0.4]),
        "labels": draw.integers(0, 2, (rows, 3)),
        "number": draw.random(rows) + 0.1,
        "numbers": draw.normal(size=(rows, 2)),
    }.get(task)
    is_shipped, maker.has_one_target = seed % 3 > 0, task in ("two", "many", "number")
    if is_shipped and task in ("two", "many"):  # XGBoost takes only ids.
        y = np.unique(y, return_inverse=True)[1]
    if maker.random() < 0.3:
        steps, train, new = [maker.texts()], train["the text"].tolist(), new["the text"].tolist()
    else:
        steps = [maker.columns()]
    steps += maker.middle(task in ("many", "number"))
    fitted = clone(make_pipeline(*steps)).fit_transform(train, y)
    if task != "features" and is_shipped:
        model = maker.shipped(task)
        if re.search("HistGradient|GaussianNB|Discriminant", model.__repr__(10**6)) and hasattr(
            fitted, "toarray"
        ):
            steps.append(preprocessing.FunctionTransformer(type(fitted).toarray))
        steps.append(model)
    elif task != "features":
        model = (maker.regressor if task.startswith("number") else maker.classifier)(task)
        if type(getattr(model, "estimator", model)) in (naive_bayes.MultinomialNB, naive_bayes.ComplementNB):
            model = model if fitted.min() >= 0 else naive_bayes.BernoulliNB()
            model = (
                OneVsRestClassifier(model) if task == "labels" and not hasattr(model, "estimator") else model
            )
        steps.append(model)
    pipeline = make_pipeline(*steps)
    new = without_accidents(pipeline.fit(train, y), new)
    if task != "features" and maker.random() < 0.1:
        pipeline = GridSearchCV(pipeline, {"verbose": [False]}, cv=KFold(2), scoring=lambda *_: 0).fit(
            train, y
        )
    return pipeline, new


def without_accidents(pipeline, rows):
    """Without those that the manual says may differ, since scikit-learn's answers follow no rule there."""
    model = pipeline[-1]
    if hasattr(model, "kneighbors"):  # Neighbours that are equally far.
        distances, _ = model.kneighbors(pipeline[:-1].transform(rows), 4)
        is_clear = distances[:, 3] - distances[:, 2] > 1e-6 * (1 + distances[:, 3])
    elif "HistGradient" in model.__repr__(10**6):  # Splits between numbers that only rounding made differ.
        scores, x = getattr(model, "predict_proba", model.predict), pipeline[:-1].transform(rows)
        moved = np.abs(np.subtract(scores(x), scores(x - abs(x) * 2e-12)))
        is_clear = (moved.sum(axis=0) if moved.ndim == 3 else moved).reshape(len(x), -1).max(axis=1) < 1e-7
    else:
        return rows
    return rows[is_clear] if hasattr(rows, "columns") else np.array(rows)[is_clear].tolist()


def served(path, rows):
    """The outputs of `serving_default` for a table or for texts, by stock TensorFlow."""
    model = tf.saved_model.load(str(path))
    signature = model.signatures["serving_default"]
    columns = (
        rows.rename(columns={"the text": "the_text"})
        if hasattr(rows, "columns")
        else pd.DataFrame({"text": rows})
    )
    arguments = {
        name: tf.constant(
            columns[name].fillna("") if spec.dtype == tf.string else columns[name].astype(float), spec.dtype
        )
        for name, spec in signature.structured_input_signature[1].items()
    }
    return {name: tensor.numpy() for name, tensor in signature(**arguments).items()}


def assert_same(outputs, pipeline, rows):
    assert {len(values) for values in outputs.values()} == {
        len(rows) if isinstance(rows, list) else rows.shape[0]
    }
    if not hasattr(pipeline, "predict"):
        theirs = pipeline.transform(rows)
        assert ("features/indices" in outputs) == scipy.sparse.issparse(theirs)
        ours = outputs.get("features", np.zeros(theirs.shape))
        if scipy.sparse.issparse(theirs):
            theirs, filled = theirs.toarray(), outputs["features/indices"] >= 0
            ours[np.nonzero(filled)[0], outputs["features/indices"][filled]] = outputs["features/values"][
                filled
            ]
        np.testing.assert_allclose(ours, np.asarray(theirs, float), 1e-9, 1e-9)
        return
    method = next(
        name for name in ("predict_proba", "decision_function", "predict") if hasattr(pipeline, name)
    )
    scores = getattr(pipeline, method)(rows)
    if isinstance(scores, list):
        scores = np.stack([own[:, 1] for own in scores], 1)
    if method != "predict" or not is_classifier(pipeline):  # A hard vote has no scores to compare with.
        assert outputs["scores"].shape == scores.shape
        np.testing.assert_allclose(outputs["scores"], scores, 1e-9, 1e-5)
    if not is_classifier(pipeline):
        assert "label" not in outputs
    elif (labels := pipeline.predict(rows)).ndim == 2:
        assert outputs["label"].tolist() == [
            [b"%d" % i if on else b"" for i, on in enumerate(row)] for row in labels
        ]
    else:
        assert outputs["label"].tolist() == [str(label).encode() for label in labels]
