"""Plain words for the names of models and scores, so that a page can explain each where it first appears."""

FAMILY_WORDS = {
    "request": "what the user asked for",
    "last2": "the mean of the user's last two jobs",
    "rf": "a random forest on what is known at submission",
    "svm": "a support vector machine on the user and the request",
    "cnn2d": "a neural network that reads the job script as an image",
    "cnn1d": "a neural network that reads the job script as one line",
    "mlp": "a fully connected neural network that reads the job script",
    "precedent": "a model that predicts from similar earlier jobs",
    "no_wait": "the guess that no job waits",
    "last_wait": "as long as the user's last job waited",
    "queue_state": "a model that predicts waits from the state of the queue",
}
SCORE_WORDS = {
    "accuracy": "the smaller of the predicted and the actual amount, divided by the larger. "
    "For a wait, 10 minutes are first added to both. For a class, it is the share of jobs in the right class",
    "p90": "a predicted upper bound, which 9 jobs in 10 should not pass",
    "kappa": "how well predicted and actual classes agree, where 0 is chance and 100 % is perfect",
    "AUC": "how well a model ranks jobs by class, where 50 % is chance and 100 % is perfect",
}
