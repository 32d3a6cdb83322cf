"""Why a run does not learn, from its folder alone. No TensorFlow here."""
