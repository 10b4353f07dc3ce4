"""SavedModels of stock ops: their signatures, and models from Keras and scikit-learn."""
