\echo Use "ALTER EXTENSION knn_borel UPDATE TO '0.2.0'" to load this file. \quit

