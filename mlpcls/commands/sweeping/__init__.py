"""The parts of `mlpcls sweep`. `course` leads through the others."""
