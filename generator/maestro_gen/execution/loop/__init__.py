"""The loop: merge job reports into notes without a model, and run a judgement pass when a trigger fires."""
