"""Why a model predicts as it does: in the user's own columns, and in the workflow's edges."""
