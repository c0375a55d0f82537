"""Single operators at the sizes of real models, as case folders for tools/bench/survey to time."""
