"""The scores that the tasks report."""

from gat.runs.scores import Score

ACCURACY = Score("accuracy", "accuracy", better="higher", percent=True)
MACRO_F1 = Score("macro_f1", "macro-F1", better="higher", percent=True)
MICRO_F1 = Score("micro_f1", "micro-F1", better="higher", percent=True)
ROC_AUC = Score("roc_auc", "ROC-AUC", better="higher")
AVERAGE_PRECISION = Score("average_precision", "average precision", better="higher")
MCC = Score("mcc", "Matthews correlation", better="higher")
MRR = Score("mrr", "MRR", better="higher", percent=True)
HITS_AT_10 = Score("hits_at_10", "hits at 10", better="higher", percent=True)
KENDALL_TAU = Score("kendall_tau", "Kendall τ", better="higher")
MAE = Score("mae", "MAE", better="lower", has_units=True)
RMSE = Score("rmse", "RMSE", better="lower", has_units=True)
R2 = Score("r2", "R²", better="higher")
MASE = Score("mase", "MASE", better="lower")
CROSS_ENTROPY = Score("cross_entropy", "cross-entropy", better="lower")
