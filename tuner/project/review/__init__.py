"""`review`: what people rate and correct, and what is worth their time first."""
