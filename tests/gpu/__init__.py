"""What only a card can show. Without one, the same tests run small on the CPU, so that they cannot rot."""
