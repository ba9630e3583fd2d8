"""The models that papers compare against."""
