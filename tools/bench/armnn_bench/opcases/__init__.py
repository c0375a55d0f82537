"""Makes one-operator TFLite cases, in forms that the converter seldom or never writes."""
