"""Saved scikit-learn estimators, which predict from their own arrays.

scikit-learn's fitted objects differ between releases, so a loaded model never rebuilds one.
"""

from mvdist.model.predictors import bayes, ensembles, linear, neighbours, steps, svm, trees
from mvdist.model.predictors.base import SavedEstimator

# By the name of the scikit-learn class that was fitted.
PREDICTORS: dict[str, type[SavedEstimator]] = {
    "LogisticRegression": linear.Logistic,
    "RidgeClassifier": linear.Ridge,
    "SGDClassifier": linear.StochasticGradient,
    "Perceptron": linear.Linear,
    "LinearSVC": linear.Linear,
    "MLPClassifier": linear.Multilayer,
    "LinearDiscriminantAnalysis": linear.LinearDiscriminant,
    "QuadraticDiscriminantAnalysis": bayes.QuadraticDiscriminant,
    "GaussianNB": bayes.Gaussian,
    "MultinomialNB": bayes.Multinomial,
    "ComplementNB": bayes.Complement,
    "BernoulliNB": bayes.Bernoulli,
    "DummyClassifier": bayes.Dummy,
    "SVC": svm.SupportVectors,
    "NuSVC": svm.SupportVectors,
    "KNeighborsClassifier": neighbours.NearestRows,
    "NearestCentroid": neighbours.NearestCentroid,
    "DecisionTreeClassifier": trees.ClassificationTree,
    "ExtraTreeClassifier": trees.ClassificationTree,
    "DecisionTreeRegressor": trees.RegressionTree,
    "RandomForestClassifier": trees.Forest,
    "ExtraTreesClassifier": trees.Forest,
    "GradientBoostingClassifier": trees.GradientBoosting,
    "HistGradientBoostingClassifier": trees.HistogramBoosting,
    "AdaBoostClassifier": ensembles.AdaBoost,
    "BaggingClassifier": ensembles.Bagging,
    "OneVsRestClassifier": ensembles.OneVsRest,
    "StandardScaler": steps.StandardScaler,
    "MinMaxScaler": steps.MinMaxScaler,
    "MaxAbsScaler": steps.MaxAbsScaler,
    "RobustScaler": steps.RobustScaler,
    "Normalizer": steps.Normalizer,
    "Binarizer": steps.Binarizer,
    "PCA": steps.PrincipalComponents,
    "TruncatedSVD": steps.TruncatedSvd,
    "TfidfTransformer": steps.Tfidf,
    "LabelBinarizer": SavedEstimator,
    "LabelEncoder": SavedEstimator,
}
