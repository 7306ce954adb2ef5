\echo Use "CREATE EXTENSION knn_borel" to load this file. \quit

