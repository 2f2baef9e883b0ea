"""The steps that text takes before the model sees it, each as the reference takes it."""
