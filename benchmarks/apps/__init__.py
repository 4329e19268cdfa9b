"""Six small applications on real SDKs and frameworks, which know nothing of tuner, and a script that tunes each."""
