"""What one pass learns of some columns: their levels, distinct values, quantiles and moments."""

from batten.surveys.summaries import Points, Survey, Tally, stray_words
from batten.surveys.surveying import survey

__all__ = ["Points", "Survey", "Tally", "stray_words", "survey"]
