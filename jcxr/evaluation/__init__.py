"""Scores predicted masks against reference masks, and summarises the scores."""
