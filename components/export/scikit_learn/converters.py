"""The table of converters, for `export_model` and `features_from_sklearn`.

It goes by the exact class, since a subclass may change anything.
"""

import sys

from sklearn import (
    calibration,
    compose,
    decomposition,
    discriminant_analysis,
    ensemble,
    feature_selection,
    impute,
    linear_model,
    model_selection,
    multiclass,
    multioutput,
    naive_bayes,
    neighbors,
    neural_network,
    pipeline,
    preprocessing,
    svm,
    tree,
)
from sklearn.feature_extraction import text as sklearn_text

from sparsefx.components.runtime import private_apis
from sparsefx.components.text.vectorizer import Vectorizer

from . import boosters, ensembles, functions, kernels, models, structures, transformers, trees
from .place import Converter

_LINEAR_REGRESSORS = """
    ARDRegression BayesianRidge ElasticNet ElasticNetCV HuberRegressor Lars LarsCV Lasso LassoCV LassoLars
    LassoLarsCV LassoLarsIC LinearRegression MultiTaskElasticNet MultiTaskElasticNetCV MultiTaskLasso
    MultiTaskLassoCV OrthogonalMatchingPursuit OrthogonalMatchingPursuitCV PassiveAggressiveRegressor
    QuantileRegressor Ridge RidgeCV SGDRegressor TheilSenRegressor"""
_LINEAR_CLASSIFIERS = """
    LogisticRegression LogisticRegressionCV PassiveAggressiveClassifier Perceptron RidgeClassifier
    RidgeClassifierCV SGDClassifier"""
_SELECTORS = """
    GenericUnivariateSelect SelectFdr SelectFpr SelectFromModel SelectFwe SelectKBest SelectPercentile
    SequentialFeatureSelector VarianceThreshold"""


def _both(*stems: str) -> str:
    return " ".join(f"{stem}Classifier {stem}Regressor" for stem in stems)


_ALSO_AS_FEATURES: list[tuple[object, str, Converter]] = [
    (pipeline, "Pipeline", structures.pipeline),
    (pipeline, "FeatureUnion", structures.union),
    (compose, "ColumnTransformer", structures.column_transformer),
    (preprocessing, "FunctionTransformer", structures.identity),
    (sklearn_text, "CountVectorizer TfidfVectorizer", transformers.count_vectorizer),
    (sklearn_text, "HashingVectorizer", transformers.hashing_vectorizer),
    (sklearn_text, "TfidfTransformer", transformers.tfidf_transformer),
    (preprocessing, "OneHotEncoder", transformers.one_hot_encoder),
    (preprocessing, "OrdinalEncoder", transformers.ordinal_encoder),
    (preprocessing, "KBinsDiscretizer", transformers.bins_discretizer),
    (impute, "SimpleImputer", transformers.simple_imputer),
    (preprocessing, "StandardScaler", transformers.standard_scaler),
    (preprocessing, "MinMaxScaler", transformers.min_max_scaler),
    (preprocessing, "MaxAbsScaler", transformers.max_abs_scaler),
    (preprocessing, "RobustScaler", transformers.robust_scaler),
]
_ONLY_EXPORTED: list[tuple[object, str, Converter]] = [
    (model_selection, "GridSearchCV RandomizedSearchCV", structures.search),
    (model_selection, "HalvingGridSearchCV HalvingRandomSearchCV", structures.search),
    (preprocessing, "Normalizer", transformers.normalizer),
    (feature_selection, _SELECTORS, transformers.selector),
    (feature_selection, "RFE RFECV", transformers.eliminator),
    (decomposition, "TruncatedSVD", transformers.truncated_svd),
    (decomposition, "PCA IncrementalPCA", transformers.principal_components),
    (preprocessing, "PolynomialFeatures", transformers.polynomial_features),
    (preprocessing, "TargetEncoder", transformers.target_encoder),
    (preprocessing, "FunctionTransformer", functions.function_transformer),
    (preprocessing, "PowerTransformer", functions.power_transformer),
    (preprocessing, "QuantileTransformer", functions.quantile_transformer),
    (linear_model, _LINEAR_CLASSIFIERS, models.linear_classifier),
    (linear_model, _LINEAR_REGRESSORS, models.linear_regressor),
    (linear_model, "GammaRegressor PoissonRegressor TweedieRegressor", models.generalized_regressor),
    (linear_model, "RANSACRegressor", models.ransac_regressor),
    (svm, "LinearSVC", models.linear_classifier),
    (svm, "LinearSVR", models.linear_regressor),
    (naive_bayes, "MultinomialNB", models.multinomial_bayes),
    (naive_bayes, "ComplementNB", models.complement_bayes),
    (naive_bayes, "BernoulliNB", models.bernoulli_bayes),
    (neural_network, "MLPClassifier MLPRegressor", models.perceptron),
    (multiclass, "OneVsRestClassifier", models.one_vs_rest),
    (naive_bayes, "GaussianNB", models.gaussian_bayes),
    (discriminant_analysis, "LinearDiscriminantAnalysis", models.linear_discriminant),
    (neighbors, _both("KNeighbors"), kernels.neighbours),
    (svm, "SVC NuSVC SVR NuSVR", kernels.support_vectors),
    (tree, _both("DecisionTree", "ExtraTree"), trees.forest),
    (ensemble, _both("RandomForest", "ExtraTrees"), trees.forest),
    (ensemble, _both("GradientBoosting"), trees.gradient_boosting),
    (ensemble, _both("HistGradientBoosting"), trees.histogram_boosting),
    (ensemble, _both("Voting"), ensembles.voting),
    (ensemble, _both("Bagging"), ensembles.bagging),
    (ensemble, "AdaBoostClassifier", ensembles.ada_boost_classifier),
    (ensemble, "AdaBoostRegressor", ensembles.ada_boost_regressor),
    (ensemble, _both("Stacking"), ensembles.stacking),
    (calibration, "CalibratedClassifierCV", ensembles.calibrated),
    (multioutput, _both("MultiOutput"), ensembles.multi_output),
    (compose, "TransformedTargetRegressor", ensembles.transformed_target),
]
_IF_IMPORTED: list[tuple[str, str, Converter]] = [
    ("sklearn.frozen", "FrozenEstimator", structures.frozen),
    ("xgboost", _both("XGB", "XGBRF") + " XGBRanker Booster", boosters.xgboost),
    ("lightgbm", _both("LGBM") + " LGBMRanker Booster", boosters.lightgbm),
]


def converters(as_features: bool = False) -> dict[type, Converter]:
    """The converters by class, except for classes that this scikit-learn lacks or has not turned on."""
    imported = [
        (module, names, converter)
        for name, names, converter in _IF_IMPORTED
        if (module := sys.modules.get(name))
    ]
    table = {
        vars(module)[name]: converter
        for module, names, converter in _ALSO_AS_FEATURES + ([] if as_features else _ONLY_EXPORTED + imported)
        for name in names.split()
        if name in vars(module)
    }
    return table | {
        Vectorizer: transformers.our_vectorizer,
        private_apis.constant_predictor(): models.constant,
    }
