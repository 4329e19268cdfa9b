GREETING = ("Say hello "
            "first.")  # A prompt inside source.
